package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/interlock-go/interlock"
)

type statusCommand struct {
	store         *storeFlags
	asJSON, watch bool
}

func newStatus(store *storeFlags) *cobra.Command {
	s := &statusCommand{store: store}
	cmd := &cobra.Command{
		Use:   "status [flags] [KEY]",
		Short: "Show who holds and who waits for locks",
		Long: `Status shows the holders and waiters of KEY, or of every key in the namespace.

Text that a terminal would act on is shown quoted, with backslash escapes.`,
		Example: `  interlock status
  interlock status --watch deploy
  interlock status --json | jq -r '.[] | select(.waiters != []) | .key'`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.run,
	}
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print a JSON array, on one line")
	cmd.Flags().BoolVar(&s.watch, "watch", false, "print again at each change, until interrupted")
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, args []string) error {
	ctx, key := cmd.Context(), ""
	if len(args) > 0 {
		key = args[0]
		if err := checkKey(cmd, key); err != nil {
			return err
		}
	}
	locker, err := s.store.open(ctx, cmd, key)
	if err != nil {
		return err
	}
	defer locker.Close()
	if s.watch {
		return s.follow(cmd, locker, key)
	}
	keys, err := interlock.Status(ctx, locker, key)
	if err != nil {
		return err
	}
	return s.print(cmd.OutOrStdout(), keys)
}

func (s *statusCommand) follow(cmd *cobra.Command, locker interlock.Locker, key string) error {
	const clearScreen = "\x1b[H\x1b[2J"
	out, separator := cmd.OutOrStdout(), "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		separator = clearScreen
	}
	for keys, err := range interlock.Watch(cmd.Context(), locker, key) {
		if errors.Is(err, interlock.ErrUnavailable) {
			_, message := outcome(err)
			cmd.PrintErrln(message)
			continue
		} else if err != nil {
			return err
		}
		if !s.asJSON {
			fmt.Fprintf(out, "%sAs of %s\n", separator, time.Now().Format(time.TimeOnly))
		}
		if err := s.print(out, keys); err != nil {
			return err
		}
	}
	return context.Cause(cmd.Context())
}

func (s *statusCommand) print(w io.Writer, keys []interlock.KeyStatus) error {
	if s.asJSON {
		return writeJSON(w, statusAsJSON(keys))
	}
	if len(keys) == 0 {
		_, err := fmt.Fprintln(w, "No holders or waiters.")
		return err
	}
	buffer := bufio.NewWriter(w)
	table := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tSTATE\tMODE\tTOKEN\tAGE\tOWNER\tNOTE")
	for _, k := range keys {
		for _, e := range k.Holders {
			writeRow(table, "held", e)
		}
		for _, e := range k.Waiters {
			writeRow(table, "waiting", e)
		}
	}
	return errors.Join(table.Flush(), buffer.Flush())
}

func writeRow(w io.Writer, state string, e interlock.Entry) {
	const none = "-"
	mode, token, since, owner, note := "exclusive", none, none, none, none
	if e.Shared {
		mode = "shared"
	}
	if e.Token != 0 {
		token = strconv.FormatInt(e.Token, 10)
	}
	if !e.Since.IsZero() {
		since = age(e).Round(time.Second).String()
	}
	if e.Owner != "" {
		owner = printable(e.Owner)
	}
	if e.Note != "" {
		note = printable(e.Note)
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(e.Key), state, mode, token, since, owner, note)
}

// age is never negative, though the store's clock may be ahead of this one.
func age(e interlock.Entry) time.Duration { return max(time.Since(e.Since), 0) }

type keyJSON struct {
	Key      string      `json:"key"`
	KeyBytes []byte      `json:"key_base64,omitempty"` // if JSON cannot carry the key as text
	Holders  []entryJSON `json:"holders"`
	Waiters  []entryJSON `json:"waiters"`
}

type entryJSON struct {
	Token  int64     `json:"token,omitempty"`
	Shared bool      `json:"shared"`
	Owner  string    `json:"owner"`
	Note   string    `json:"note"`
	Since  time.Time `json:"since,omitzero"`
	Age    *float64  `json:"age_seconds,omitempty"`
}

func statusAsJSON(keys []interlock.KeyStatus) []keyJSON {
	result := make([]keyJSON, len(keys))
	for i, k := range keys {
		result[i] = keyJSON{Key: k.Key, Holders: entriesAsJSON(k.Holders), Waiters: entriesAsJSON(k.Waiters)}
		if !utf8.ValidString(k.Key) {
			result[i].KeyBytes = []byte(k.Key)
		}
	}
	return result
}

func entriesAsJSON(entries []interlock.Entry) []entryJSON {
	result := make([]entryJSON, len(entries))
	for i, e := range entries {
		result[i] = entryJSON{Token: e.Token, Shared: e.Shared, Owner: e.Owner, Note: e.Note, Since: e.Since.UTC()}
		if !e.Since.IsZero() {
			result[i].Age = new(float64(age(e).Milliseconds()) / 1000)
		}
	}
	return result
}
