// Command interlock runs commands under distributed locks, and shows, breaks and
// checks those locks. Run "interlock help" for its usage.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/cmd/interlock/internal/job"
)

func main() {
	job.ServeGuard()
	logging.Disable() // standard error belongs to the command being run

	interrupts := catchInterrupts()
	root := newRoot(interrupts)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	cmd, err := root.ExecuteContextC(interrupts.ctx)
	switch {
	case err == nil:
		return
	case !parsed:
		err = usageError(cmd, "%v", err)
	case interrupts.ctx.Err() != nil:
		err = context.Cause(interrupts.ctx)
	}
	code, message := outcome(err)
	if message != "" {
		fmt.Fprintln(os.Stderr, message)
	}
	os.Exit(code)
}
