package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// printable returns text as it is if that is safe and unambiguous on a terminal,
// and otherwise quoted, with Go's escapes.
func printable(text string) string {
	if isPrintable(text) && text == strings.TrimSpace(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.Quote(text)
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// printableLines escapes a message that may carry a server's or a user's text,
// keeping its lines and their indentation.
func printableLines(message string) string {
	lines := strings.Split(strings.ReplaceAll(message, "\t", "  "), "\n")
	for i, line := range lines {
		if !isPrintable(line) {
			quoted := strconv.Quote(line)
			lines[i] = quoted[1 : len(quoted)-1]
		}
	}
	return strings.Join(lines, "\n")
}

// writeJSON writes value on one line. Package json leaves some characters that
// a terminal acts on, such as C1 controls, so those are escaped too.
func writeJSON[T any](w io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	safe := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if r <= 0xFFFF && !strconv.IsPrint(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err = w.Write(append(safe, '\n'))
	return err
}
