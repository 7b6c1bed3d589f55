package main

import (
	"errors"
	"strings"
	"time"
)

// A duration is a flag that takes a length of time.
type duration struct {
	time.Duration
	given bool
	// lenient also takes zero, and bare seconds as flock(1) does.
	lenient bool
}

func (d *duration) Set(text string) (err error) {
	if text = strings.TrimSpace(text); d.lenient && strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d.Duration, err = time.ParseDuration(text)
	d.given = true
	switch {
	case err != nil:
		return errors.New("use a number with a unit (ms, s, m or h), such as 30s or 24h")
	case d.Duration < 0 || d.Duration == 0 && !d.lenient:
		return errors.New("use a positive duration")
	}
	return nil
}

func (d *duration) String() string {
	if !d.given {
		return ""
	}
	return d.Duration.String()
}

func (d *duration) Type() string { return "duration" }
