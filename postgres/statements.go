package postgres

import (
	"context"
	_ "embed"
	"strconv"

	"github.com/interlock-go/interlock/internal/leaserow"
)

var (
	//go:embed sql/join.sql
	joinSQL string
	//go:embed sql/leave.sql
	leaveSQL string
	//go:embed sql/patch.sql
	patchSQL string
	//go:embed sql/prune.sql
	pruneSQL string
	//go:embed sql/raise.sql
	raiseSQL string
)

// clock is the start of the statement.
const clock = "(date_part('epoch', statement_timestamp()) * 1000000)::bigint"

func (*database) Quote(text string) string { return quote(text) }

func (*database) Clock() string { return clock }

var joinFields = []field[leaserow.Arrival]{
	{"name", "text", func(a leaserow.Arrival) string { return a.Name }},
	{"mark", "text", func(a leaserow.Arrival) string { return a.Mark }},
	{"tail", "text", func(a leaserow.Arrival) string { return a.Tail }},
	{"conflict", "text", func(a leaserow.Arrival) string { return a.Conflict }},
	{"queue", "boolean", func(a leaserow.Arrival) string { return strconv.FormatBool(a.Queue) }},
	{"tokens", "int", func(a leaserow.Arrival) string { return strconv.Itoa(a.Tokens) }},
	{"min_token", "bigint", func(a leaserow.Arrival) string { return strconv.FormatInt(a.MinToken, 10) }},
}

func (d *database) Join(ctx context.Context, arrivals []leaserow.Arrival) ([]int64, error) {
	return column(ctx, d, parseInt, joinSQL, batch(arrivals, joinFields))
}

var leaveFields = []field[leaserow.Departure]{
	{"name", "text", func(d leaserow.Departure) string { return d.Name }},
	{"mark", "text", func(d leaserow.Departure) string { return d.Mark }},
}

func (d *database) Leave(ctx context.Context, departures []leaserow.Departure) ([]bool, error) {
	return column(ctx, d, strconv.ParseBool, leaveSQL, batch(departures, leaveFields))
}

func (d *database) Patch(ctx context.Context, patches []leaserow.Patch) (int, error) {
	edits := make([]leaserow.Edit, 0, len(patches))
	for _, p := range patches {
		edits = append(edits, p.Edits...)
	}
	changed, err := column(ctx, d, strconv.Atoi, patchSQL, leaserow.Vars{
		"names":  array(patches, func(p leaserow.Patch) string { return p.Name }),
		"counts": array(patches, func(p leaserow.Patch) string { return strconv.Itoa(len(p.Edits)) }),
		"olds":   array(edits, func(e leaserow.Edit) string { return e.Old }),
		"news":   array(edits, func(e leaserow.Edit) string { return e.New }),
	})
	if err != nil {
		return 0, err
	}
	return changed[0], nil
}

func (d *database) Prune(ctx context.Context, names []string, floor int64) error {
	return d.Exec(ctx, leaserow.Expand(pruneSQL, d.vars, leaserow.Vars{
		"names": array(names, func(name string) string { return name }),
		"floor": strconv.FormatInt(floor, 10),
	}))
}

func (d *database) Raise(ctx context.Context, name string, n int64) (int64, error) {
	old, err := column(ctx, d, parseInt, raiseSQL, leaserow.Vars{"name": quote(name), "value": strconv.FormatInt(n, 10)})
	if err != nil {
		return 0, err
	}
	return old[0], nil
}

// column runs a statement and parses the first column of its rows.
func column[T any](ctx context.Context, d *database, parse func(string) (T, error), statement string, vars leaserow.Vars) ([]T, error) {
	rows, err := d.transact(ctx, leaserow.Expand(statement, vars, d.vars))
	if err != nil {
		return nil, err
	}
	values := make([]T, len(rows))
	for i, row := range rows {
		if values[i], err = parse(row[0]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func parseInt(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
