package driver

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

var (
	processID = strings.ToLower(rand.Text()[:16])
	lastID    atomic.Uint64
)

// NewID returns an id that no process has used: at most 32 lower-case letters
// and digits.
func NewID() string {
	var buf [32]byte
	return string(strconv.AppendUint(append(buf[:0], processID...), lastID.Add(1), 36))
}
