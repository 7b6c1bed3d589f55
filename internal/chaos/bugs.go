//go:build linux

package main

import (
	"context"
	"slices"

	"github.com/interlock-go/interlock/driver"
)

// plantedBugs are faulty drivers, with which the tests show that a run can fail.
var plantedBugs = map[string]func(driver.Driver) driver.Driver{
	"deaf":       func(d driver.Driver) driver.Driver { return deaf{d} },
	"truncating": func(d driver.Driver) driver.Driver { return truncating{d} },
}

// deaf takes every renewal for a success.
type deaf struct{ driver.Driver }

func (d deaf) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	_, _ = d.Driver.Renew(ctx, refs)
	return slices.Repeat([]driver.Result{{Status: driver.Granted}}, len(refs)), nil
}

// truncating drops the high digits of some tokens.
type truncating struct{ driver.Driver }

func (d truncating) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	results, err := d.Driver.Acquire(ctx, reqs)
	for i := range results {
		results[i].Token = results[i].Token%1000 + 1
	}
	return results, err
}
