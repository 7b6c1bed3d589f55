package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
)

func newBreak(store *storeFlags) *cobra.Command {
	var token int64
	cmd := &cobra.Command{
		Use:   "break --token TOKEN KEY",
		Short: "Free a stuck lock",
		Long: `Break frees KEY from the holder that has TOKEN, as status shows it. If that holder
has gone, it changes nothing and exits 1, so it never frees the next one's lock.

A holder that is still alive hears within a third of the TTL, and until then runs
beside the next. If you can end its process instead, do that.`,
		Example: `  interlock status deploy
  interlock break --token 1799064012827166 deploy`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if token <= 0 {
				return usageError(cmd, "give --token with the holder's token, which 'interlock status' shows")
			}
			return breakLock(cmd, store, args[0], token)
		},
	}
	cmd.Flags().Int64Var(&token, "token", 0, "the `TOKEN` of the holder to remove")
	return cmd
}

func breakLock(cmd *cobra.Command, store *storeFlags, key string, token int64) error {
	if err := checkKey(cmd, key); err != nil {
		return err
	}
	locker, err := store.open(cmd.Context(), cmd, key)
	if err != nil {
		return err
	}
	defer locker.Close()
	if err := interlock.Break(cmd.Context(), locker, key, token); errors.Is(err, interlock.ErrNotHeld) {
		return fmt.Errorf("%w; nothing was changed, and 'interlock status' shows who holds it now", err)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Freed %s from token %d.\n", printable(key), token)
	return err
}
