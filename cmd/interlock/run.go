package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/cmd/interlock/internal/job"
)

// leastConnectTime keeps a short --wait from being taken for an outage.
const leastConnectTime = 2 * time.Second

type runCommand struct {
	store      *storeFlags
	interrupts *interrupts

	noWait, shared         bool
	wait, maxHold, oncePer duration
	busyCode, limit        int
	note                   string
}

func newRun(store *storeFlags, interrupts *interrupts) *cobra.Command {
	r := &runCommand{store: store, interrupts: interrupts, wait: duration{lenient: true}}
	cmd := &cobra.Command{
		Use:   "run [flags] KEY -- COMMAND [ARG...]",
		Short: "Run a command while holding a lock",
		Long: `Run waits for the lock KEY, runs COMMAND, and releases the lock when it ends.

The command gets the standard streams, the terminal and signals, and the variables
INTERLOCK_KEY and INTERLOCK_TOKEN (the fencing token). If the lock is lost, its
process group gets TERM and, a tenth of the TTL later, KILL.

The exit code is the command's (128+n for signal n), or else:
  1   busy (see -E)        75  lock lost
  64  usage                77  access denied
  69  store unavailable    126, 127  cannot run the command`,
		Example: `  interlock run --backend file:///tmp/locks nightly -- ./backup.sh
  interlock run -w 30s --note "release 1.4" deploy -- ./deploy.sh
  interlock run -n -E 0 sync -- rsync -a src/ dst/     # skip if it is running
  interlock run --limit 3 builds -- make                # three at a time
  interlock run --once-per 24h report -- ./report.sh    # on one machine a day`,
		RunE: r.run,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&r.noWait, "nonblock", "n", false, "fail at once if the lock is busy")
	flags.VarP(&r.wait, "wait", "w", "fail if the lock is still busy after `DURATION` (30s, or bare seconds)")
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a shared lock, which excludes only exclusive ones")
	flags.IntVarP(&r.busyCode, "conflict-exit-code", "E", exitFailed, "exit with `CODE` if the lock is busy")
	flags.IntVar(&r.limit, "limit", 0, "let up to `N` commands run at once")
	flags.Var(&r.oncePer, "once-per", "run only if nobody has in this `PERIOD` of the clock, else exit 0")
	flags.Var(&r.maxHold, "max-hold", "give up the lock and end the command after `DURATION`")
	flags.StringVar(&r.note, "note", "", "`TEXT` that status shows beside the lock")
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, args []string) error {
	key, argv, err := splitRunArgs(cmd, args)
	if err != nil {
		return err
	}
	if err := r.checkFlags(cmd); err != nil {
		return err
	}
	command, err := job.New(argv) // before the wait, and before a period is spent on it
	if err != nil {
		return err
	}
	locker, err := r.open(cmd, key)
	if err != nil {
		return err
	}
	defer locker.Close() // what it cannot release expires

	var status int
	var loss error
	err = r.hold(cmd.Context(), locker, key, func(ctx context.Context, lease interlock.Lease) (err error) {
		command.Setenv("INTERLOCK_KEY", key)
		command.Setenv("INTERLOCK_TOKEN", strconv.FormatInt(lease.Token(), 10))
		if r.limit > 0 {
			command.Setenv("INTERLOCK_PERMIT", lease.Key())
		}
		command.Margin = lease.Guarantees().TTL / 5 // how long before anyone else a holder hears of a loss
		command.Err, command.Ready = lease.Err, r.interrupts.stop
		status, err = command.Run(ctx)
		loss = lease.Err()
		return err
	})
	switch {
	case loss != nil:
		return fmt.Errorf("%q: %w", key, loss)
	case errors.Is(err, interlock.ErrBusy) && r.busyCode == 0:
		return nil
	case errors.Is(err, interlock.ErrBusy):
		return exitError{r.busyCode, fmt.Sprintf("%q is busy; 'interlock status' shows who holds it", key)}
	case err == nil && status != 0:
		return exitError{code: status}
	}
	return err
}

func splitRunArgs(cmd *cobra.Command, args []string) (key string, argv []string, err error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case dash == 1 && len(args) > 1:
		key, argv = args[0], args[1:]
	case dash == 0 && len(args) > 2 && args[1] == "--": // for a key that starts with a dash
		key, argv = args[0], args[2:]
	default:
		return "", nil, usageError(cmd, "give one key, then --, then the command, as in: interlock run nightly -- ./backup.sh")
	}
	return key, argv, checkKey(cmd, key)
}

func (r *runCommand) checkFlags(cmd *cobra.Command) error {
	limited := cmd.Flags().Changed("limit")
	switch {
	case r.noWait && r.wait.given:
		return usageError(cmd, "give -n or -w, not both")
	case r.busyCode < 0 || r.busyCode > 255:
		return usageError(cmd, "-E is %d; use 0 to 255", r.busyCode)
	case limited && (r.limit < 1 || r.limit > interlock.MaxParts):
		return usageError(cmd, "--limit is %d; use 1 to %d", r.limit, interlock.MaxParts)
	case limited && (r.shared || r.oncePer.given), r.shared && r.oncePer.given:
		return usageError(cmd, "give only one of -s, --limit and --once-per")
	}
	return nil
}

func (r *runCommand) open(cmd *cobra.Command, key string) (interlock.Locker, error) {
	ctx := cmd.Context()
	if r.wait.given {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(r.wait.Duration, leastConnectTime))
		defer cancel()
	}
	return r.store.open(ctx, cmd, key)
}

// hold runs work under the kind of lock that the flags ask for.
func (r *runCommand) hold(ctx context.Context, locker interlock.Locker, key string, work func(context.Context, interlock.Lease) error) error {
	opts := []interlock.LockOption{interlock.Note(r.note), interlock.MaxHold(r.maxHold.Duration)}
	if r.noWait || r.wait.given {
		opts = append(opts, interlock.Wait(r.wait.Duration))
	}
	if r.shared {
		opts = append(opts, interlock.Shared())
	}
	switch {
	case r.limit > 0:
		semaphore, err := interlock.NewSemaphore(locker, key, r.limit)
		if err != nil {
			return err
		}
		return semaphore.Do(ctx, work, opts...)
	case r.oncePer.given:
		_, err := interlock.OncePer(ctx, locker, key, r.oncePer.Duration, work, opts...)
		return err
	}
	return interlock.Do(ctx, locker, key, work, opts...)
}
