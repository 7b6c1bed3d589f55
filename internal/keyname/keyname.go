// Package keyname turns keys into names that are safe in a store's paths.
package keyname

import "net/url"

// Escape returns a name that no other key has, made of letters, digits, "-_.:"
// and %XX. A key of those plain characters is its own name, which is what lets
// other lock libraries meet it; "." and ".." are the exceptions.
//
// Stored data depends on this mapping, so it never changes.
func Escape(key string) string {
	if isPlain(key) {
		return key
	}
	dots := key == "." || key == ".."
	const hex = "0123456789ABCDEF"
	name := make([]byte, 0, 3*len(key))
	for _, b := range []byte(key) {
		if dots || !plain[b] {
			name = append(name, '%', hex[b>>4], hex[b&0xF])
		} else {
			name = append(name, b)
		}
	}
	return string(name)
}

// Unescape reverses Escape. It reports false for a name that Escape never returns.
func Unescape(name string) (key string, ok bool) {
	if isPlain(name) {
		return name, true
	}
	key, err := url.PathUnescape(name)
	return key, err == nil && Escape(key) == name
}

func isPlain(key string) bool {
	for i := range len(key) {
		if !plain[key[i]] {
			return false
		}
	}
	return key != "." && key != ".."
}

// plain is a table because random ids defeat branch prediction.
var plain = func() (table [256]bool) {
	for _, b := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:") {
		table[b] = true
	}
	return table
}()
