// Package keyname turns keys into names that are safe in a store's paths.
package keyname

import (
	"net/url"
	"strings"
)

// Escape returns a name that no other key has, made of letters, digits, "-_.:"
// and %XX. A key of those plain characters is its own name, which is what lets
// other lock libraries meet it; "." and ".." are the exceptions.
//
// Stored data depends on this mapping, so it never changes.
func Escape(key string) string {
	dots := key == "." || key == ".."
	if !dots && !strings.ContainsFunc(key, needsEscape) {
		return key
	}
	const hex = "0123456789ABCDEF"
	name := make([]byte, 0, 3*len(key))
	for _, b := range []byte(key) {
		if dots || needsEscape(rune(b)) {
			name = append(name, '%', hex[b>>4], hex[b&0xF])
		} else {
			name = append(name, b)
		}
	}
	return string(name)
}

// Unescape reverses Escape. It reports false for a name that Escape never returns.
func Unescape(name string) (key string, ok bool) {
	key, err := url.PathUnescape(name)
	return key, err == nil && Escape(key) == name
}

func needsEscape(r rune) bool {
	plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' ||
		r == '-' || r == '_' || r == '.' || r == ':'
	return !plain
}
