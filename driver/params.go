package driver

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Params holds named settings from a URL or from options. A driver reads each
// one that it knows, giving the default, and then calls Err once.
type Params struct {
	values map[string]string
	known  []string
	err    error
}

// Set gives a parameter a value.
func (p *Params) Set(name, value string) {
	if p.values == nil {
		p.values = map[string]string{}
	}
	p.values[name] = value
}

// Has reports whether the parameter was given.
func (p *Params) Has(name string) bool {
	_, given := p.values[name]
	return given
}

// String reads any text.
func (p *Params) String(name, fallback string) string {
	return read(p, name, fallback, "", func(s string) (string, bool) { return s, true })
}

// Duration reads a length of time with a unit, zero or more.
func (p *Params) Duration(name string, fallback time.Duration) time.Duration {
	return read(p, name, fallback, "a duration with a unit, such as 10s or 500ms", func(s string) (time.Duration, bool) {
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= 0
	})
}

// Int reads a whole number, zero or more.
func (p *Params) Int(name string, fallback int64) int64 {
	return read(p, name, fallback, "a whole number, 0 or more", func(s string) (int64, bool) {
		n, err := strconv.ParseInt(s, 10, 64)
		return n, err == nil && n >= 0
	})
}

// Ratio reads a number above 0 and up to 1.
func (p *Params) Ratio(name string, fallback float64) float64 {
	return read(p, name, fallback, "a number above 0 and up to 1", func(s string) (float64, bool) {
		f, err := strconv.ParseFloat(s, 64)
		return f, err == nil && f > 0 && f <= 1
	})
}

// Bool reads true or false. A name with no value is true.
func (p *Params) Bool(name string, fallback bool) bool {
	return read(p, name, fallback, "true or false", func(s string) (bool, bool) {
		b, err := strconv.ParseBool(s)
		return b || s == "", err == nil || s == ""
	})
}

// Choice reads one of the lower-case choices, typed in any case.
func (p *Params) Choice(name, fallback string, choices ...string) string {
	return read(p, name, fallback, strings.Join(choices, " or "), func(s string) (string, bool) {
		s = strings.ToLower(s)
		return s, slices.Contains(choices, s)
	})
}

// Err reports the first bad value, or else a parameter that nothing has read.
func (p *Params) Err() error {
	if p.err != nil {
		return p.err
	}
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if !slices.Contains(p.known, name) {
			known := slices.Compact(slices.Sorted(slices.Values(p.known)))
			if p.hasPassword() {
				return configErrorf("a parameter is unknown; in a password write & as %%26; this backend takes %s", strings.Join(known, ", "))
			}
			return configErrorf("unknown parameter %q; this backend takes %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// hasPassword reports whether any other name could be the rest of a password.
func (p *Params) hasPassword() bool {
	for name := range p.values {
		if strings.HasSuffix(name, "password") {
			return true
		}
	}
	return false
}

func read[T any](p *Params, name string, fallback T, want string, parse func(string) (T, bool)) T {
	p.known = append(p.known, name)
	text, given := p.values[name]
	if !given {
		return fallback
	}
	value, ok := parse(text)
	if ok {
		return value
	}
	if p.err == nil {
		// A mistyped separator can put the next parameter, perhaps a secret, in this one.
		shown, _, _ := strings.Cut(text, "=")
		p.err = configErrorf("%s is %q; use %s", name, shown, want)
	}
	return fallback
}
