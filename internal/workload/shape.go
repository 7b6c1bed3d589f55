// Package workload loads a lock and measures it. It serves both the command's
// bench and the comparison with other libraries.
package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
)

// Bounds on a Shape, far above what one machine can usefully drive.
const (
	MaxClients    = 1000
	MaxGoroutines = 100_000 // over all clients
	MaxKeys       = 10_000_000
)

// A Shape is a pattern of use. One operation is a lock and an unlock.
type Shape struct {
	Name       string        `json:"name"`
	Clients    int           `json:"clients"`
	Goroutines int           `json:"goroutines"` // of each client
	Keys       int           `json:"keys"`       // that all pick from; 0 gives each goroutine its own
	Hold       time.Duration `json:"hold_ns"`
	Shared     bool          `json:"shared,omitempty"`
	Fresh      bool          `json:"fresh,omitempty"`      // with Keys 0, use each key once
	KeyLength  int           `json:"key_length,omitempty"` // pad keys to this many bytes
	Background bool          `json:"background,omitempty"` // lock with a context that cannot end
	Limit      int           `json:"limit,omitempty"`      // stop early after this many operations
}

// The presets.
var (
	Solo    = Shape{Name: "solo", Clients: 1, Goroutines: 1}
	Spread  = Shape{Name: "spread", Clients: 1, Goroutines: 64}
	Hot     = Shape{Name: "hot", Clients: 4, Goroutines: 50, Keys: 1}
	HotHold = Shape{Name: "hot-1ms", Clients: 4, Goroutines: 50, Keys: 1, Hold: time.Millisecond}
	Fleet   = Shape{Name: "fleet", Clients: 16, Goroutines: 1, Keys: 1, Hold: time.Millisecond}
	Churn   = Shape{Name: "churn", Clients: 1, Goroutines: 64, Fresh: true}

	Presets = []Shape{Solo, Spread, Hot, HotHold, Fleet, Churn}
)

// Preset returns the shape of that name.
func Preset(name string) (Shape, error) {
	i := slices.IndexFunc(Presets, func(s Shape) bool { return strings.EqualFold(s.Name, name) })
	if i < 0 {
		return Shape{}, fmt.Errorf("unknown workload %q; use one of %v", name, Presets)
	}
	return Presets[i], nil
}

func (s Shape) String() string { return s.Name }

// Check reports what is out of bounds.
func (s Shape) Check() error {
	switch {
	case s.Clients < 1 || s.Clients > MaxClients:
		return fmt.Errorf("clients is %d; use 1 to %d", s.Clients, MaxClients)
	case s.Goroutines < 1 || s.Goroutines > MaxGoroutines/s.Clients:
		return fmt.Errorf("goroutines is %d; use 1 or more for each client, and at most %d in all", s.Goroutines, MaxGoroutines)
	case s.Keys < 0 || s.Keys > MaxKeys:
		return fmt.Errorf("keys is %d; use 1 to %d, or 0 for a key to each goroutine", s.Keys, MaxKeys)
	case s.Hold < 0:
		return fmt.Errorf("hold is %v; use 0 or more", s.Hold)
	case s.KeyLength > driver.MaxKey:
		return fmt.Errorf("the key length is %d; the most is %d", s.KeyLength, driver.MaxKey)
	}
	return nil
}

// A keyPicker returns a goroutine's next key, and its index if others use it too, or -1.
type keyPicker func() (key string, contended int)

func (s Shape) picker(prefix string, goroutine int) keyPicker {
	name := func(suffix string) string {
		return prefix + strings.Repeat("x", max(0, s.KeyLength-len(prefix)-len(suffix))) + suffix
	}
	own := strconv.Itoa(goroutine)
	switch {
	case s.Keys == 1:
		key := name("0")
		return func() (string, int) { return key, 0 }
	case s.Keys > 1:
		return func() (string, int) {
			i := rand.IntN(s.Keys)
			return name(strconv.Itoa(i)), i
		}
	case s.Fresh:
		used := 0
		return func() (string, int) {
			used++
			return name(own + "-" + strconv.Itoa(used)), -1
		}
	default:
		key := name(own)
		return func() (string, int) { return key, -1 }
	}
}
