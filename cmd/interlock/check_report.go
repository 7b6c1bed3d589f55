package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/interlock-go/interlock/conformance"
)

// showProgress keeps one line up to date on a terminal, and elsewhere writes a
// line for each tenth of the cases.
func showProgress(w io.Writer) func(conformance.Result, int, int) {
	const eraseLine = "\r\x1b[K"
	live := term.IsTerminal(int(os.Stderr.Fd()))
	return func(r conformance.Result, done, total int) {
		switch {
		case live && done == total:
			fmt.Fprint(w, eraseLine)
		case live:
			fmt.Fprintf(w, "%s%d of %d cases done: %s", eraseLine, done, total, r.Name)
		case done*10/total > (done-1)*10/total:
			fmt.Fprintf(w, "%d of %d cases done\n", done, total)
		}
	}
}

func (r checkResult) print(w io.Writer) {
	if len(r.Results) > 0 {
		r.printCases(w)
	}
	if len(r.Findings) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSETTING\tVERDICT\tVALUE")
	for _, f := range r.Findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(f.Setting), f.Verdict, printable(f.Value))
	}
	table.Flush()
	for _, f := range r.Findings {
		if f.Advice != "" {
			fmt.Fprintf(w, "\n%s (%s): %s\n", printable(f.Setting), f.Verdict, printableLines(f.Advice))
		}
	}
}

func (r checkResult) printCases(w io.Writer) {
	g := r.Guarantees
	fmt.Fprintf(w, "%s: ttl %v, fleet %t, durable %t, fair %t\n", g.Backend, g.TTL, g.Fleet, g.Durable, g.Fair)
	count := map[conformance.Status]int{}
	for _, result := range r.Results {
		count[result.Status]++
	}
	for _, failure := range r.Failures() {
		fmt.Fprintf(w, "FAILED %s\n    %s\n", failure.Name, strings.ReplaceAll(printableLines(failure.Detail), "\n", "\n    "))
	}
	fmt.Fprintf(w, "%d cases passed, %d failed, %d skipped (they would disturb the store, or do not apply to it)\n",
		count[conformance.Passed], count[conformance.Failed], count[conformance.Skipped])
}
