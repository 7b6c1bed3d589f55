package conformance

import (
	"context"
	"reflect"
	"runtime/pprof"
	"strconv"
	"strings"

	"github.com/interlock-go/interlock"
)

// A goroutineLabel marks some goroutines and all that they start, which tells one
// Locker's goroutines from those of the cases that run beside it.
type goroutineLabel string

// labelGoroutines labels the goroutines that f starts with a unique name.
func labelGoroutines(ctx context.Context, name string, f func()) goroutineLabel {
	pprof.Do(ctx, pprof.Labels("conformance", name), func(context.Context) { f() })
	return goroutineLabel(name)
}

// survivor returns the stack of a labelled goroutine that runs code of l's own
// package or of this module, if there is one. Other goroutines may belong to a
// client that l was lent, and must leave open.
func (g goroutineLabel) survivor(l interlock.Locker) string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	own := reflect.TypeOf(l)
	if own.Kind() == reflect.Pointer {
		own = own.Elem()
	}
	module := reflect.TypeFor[interlock.LockConfig]().PkgPath()
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if !strings.Contains(stack, strconv.Quote(string(g))) {
			continue
		}
		for _, frame := range []string{own.PkgPath() + ".", module + ".", module + "/"} {
			if strings.Contains(stack, "\t"+frame) {
				return stack
			}
		}
	}
	return ""
}
