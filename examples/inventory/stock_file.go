package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/gofrs/flock"

	"github.com/interlock-go/interlock/fence"
)

// A fileStock stands in for a database: a file is the row, and a file lock the row's lock.
type fileStock string

type row struct {
	Left, Version int
	Token         int64
}

func (fileStock) close() {}

func (s fileStock) reset(_ context.Context, left int) error { return s.save(row{Left: left}) }

func (s fileStock) read(context.Context) (left, version int, err error) {
	err = s.transact(func(r *row) error {
		left, version = r.Left, r.Version
		return nil
	})
	return left, version, err
}

func (s fileStock) writeIfVersion(_ context.Context, version, left int) (written bool, err error) {
	err = s.transact(func(r *row) error {
		if written = r.Version == version; written {
			r.Left, r.Version = left, version+1
		}
		return nil
	})
	return written, err
}

func (s fileStock) update(_ context.Context, change func(int) (int, error)) error {
	return s.transact(func(r *row) (err error) {
		r.Left, err = change(r.Left)
		return err
	})
}

func (s fileStock) readFenced(_ context.Context, token int64) (left int, err error) {
	err = s.fenced(token, func(r *row) { left = r.Left })
	return left, err
}

func (s fileStock) writeFenced(_ context.Context, token int64, left int) error {
	return s.fenced(token, func(r *row) { r.Left = left })
}

func (s fileStock) fenced(token int64, work func(*row)) error {
	return s.transact(func(r *row) error {
		if token < r.Token {
			return fence.ErrStale
		}
		r.Token = token
		work(r)
		return nil
	})
}

func (s fileStock) transact(work func(*row) error) error {
	rowLock := flock.New(string(s) + ".lock")
	if err := rowLock.Lock(); err != nil {
		return err
	}
	defer rowLock.Close()
	data, err := os.ReadFile(string(s))
	if err != nil {
		return err
	}
	var r row
	if err := json.Unmarshal(data, &r); err != nil {
		return err
	}
	if err := work(&r); err != nil {
		return err
	}
	return s.save(r)
}

func (s fileStock) save(r row) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(string(s), data, 0o600)
}
