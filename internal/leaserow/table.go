package leaserow

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock-go/interlock/driver"
)

var (
	//go:embed sql/read.sql
	readSQL string
	//go:embed sql/swap.sql
	swapSQL string
	//go:embed sql/idle.sql
	idleSQL string
	//go:embed sql/highest_token.sql
	highestTokenSQL string
	//go:embed sql/register.sql
	registerSQL string
	//go:embed sql/purge.sql
	purgeSQL string
)

// A row is a key's state as one statement saw it. A key with no row reads as the zero row.
type row struct {
	version int64
	token   int64 // the highest reserved
	line    line
	size    int   // of the line as stored
	now     int64 // the server's clock
	floor   int64
	err     error // why the row cannot be used
}

func (r row) crowded() bool { return r.size >= CrowdedLine }

// A table runs the statements that are the same on every server, in one namespace.
type table struct {
	db   Database
	vars Vars
}

func newTable(db Database, namespace string) table {
	return table{db, Vars{"namespace": db.Quote(namespace), "empty": db.Quote(""), "now": db.Clock()}}
}

// read returns the named rows.
func (t table) read(ctx context.Context, names []string) (map[string]row, error) {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = t.db.Quote(name)
	}
	return t.readWhere(ctx, "name IN ("+strings.Join(quoted, ",")+")")
}

// readBusy returns every row that has entries.
func (t table) readBusy(ctx context.Context) (map[string]row, error) {
	return t.readWhere(ctx, "line <> "+t.vars["empty"])
}

func (t table) readWhere(ctx context.Context, filter string) (map[string]row, error) {
	found, err := t.db.Query(ctx, Expand(readSQL, t.vars, Vars{"filter": filter}))
	if err != nil {
		return nil, err
	}
	rows := make(map[string]row, len(found))
	for _, columns := range found {
		name, text := columns[0], columns[3]
		r := row{size: len(text)}
		var errs [5]error
		r.version, errs[0] = parseInt(columns[1])
		r.token, errs[1] = parseInt(columns[2])
		r.line, errs[2] = parseLine(text)
		r.now, errs[3] = parseInt(columns[4])
		r.floor, errs[4] = parseInt(columns[5])
		if err := errors.Join(errs[:]...); err != nil {
			r = row{err: driver.Permanent(fmt.Errorf("row %q of interlock_leases: %w; delete the row", name, err))}
		}
		rows[name] = r
	}
	return rows, nil
}

// swap replaces a line and its highest token, unless the row has changed since it was read.
func (t table) swap(ctx context.Context, name string, old row, l line, token int64) error {
	return t.db.Exec(ctx, Expand(swapSQL, t.vars, Vars{
		"name": t.db.Quote(name), "version": formatInt(old.version), "token": formatInt(old.token),
		"new_line": t.db.Quote(l.String()), "new_token": formatInt(token),
	}))
}

// edits holds changes to lines, by the names of their rows.
type edits map[string][]Edit

func (e edits) add(name string, edit Edit) { e[name] = append(e[name], edit) }

// patch edits rows, and reports whether it is sure that every edit found its text.
func (t table) patch(ctx context.Context, rows map[string]row, all edits) (sure bool, err error) {
	// A statement is as wide as its widest patch, so the usual, single edits go apart.
	var single []Patch
	var rounds [][]Patch
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(all[name]) == 1 {
			single = append(single, Patch{name, all[name], rows[name].crowded()})
			continue
		}
		for round, chunk := range slices.Collect(slices.Chunk(all[name], maxEdits)) {
			rounds = addToRound(rounds, round, Patch{name, chunk, rows[name].crowded()})
		}
	}
	for _, patches := range rounds {
		if _, err := t.db.Patch(ctx, patches); err != nil {
			return false, err
		}
	}
	changed := 0
	if len(single) > 0 {
		changed, err = t.db.Patch(ctx, single)
	}
	return err == nil && changed == len(all), err
}

// addToRound adds item to one of the rounds, or to the one after them.
func addToRound[T any](rounds [][]T, round int, item T) [][]T {
	if round == len(rounds) {
		rounds = append(rounds, nil)
	}
	rounds[round] = append(rounds[round], item)
	return rounds
}

// idle returns, in order, up to limit rows with no live entry, and their highest token.
func (t table) idle(ctx context.Context, after string, limit int) (names []string, highest int64, err error) {
	found, err := t.db.Query(ctx, Expand(idleSQL, t.vars, Vars{"after": t.db.Quote(after), "limit": strconv.Itoa(limit)}))
	if err != nil {
		return nil, 0, err
	}
	for _, columns := range found {
		// A name that someone else wrote must not find its way into a statement.
		if token, err := parseInt(columns[1]); err == nil && isName(columns[0]) {
			names, highest = append(names, columns[0]), max(highest, token)
		}
	}
	return names, highest, nil
}

func (t table) highestToken(ctx context.Context) (int64, error) {
	return t.number(ctx, Expand(highestTokenSQL, t.vars))
}

func (t table) register(ctx context.Context, name string) (int64, error) {
	return t.number(ctx, Expand(registerSQL, t.vars, Vars{"name": t.db.Quote(name)}))
}

func (t table) number(ctx context.Context, statement string) (int64, error) {
	found, err := t.db.Query(ctx, statement)
	if err != nil {
		return 0, err
	}
	return parseInt(found[0][0])
}

func (t table) purge(ctx context.Context) error {
	return errors.Join(
		t.db.Exec(ctx, Expand(purgeSQL, t.vars, Vars{"table": "interlock_leases"})),
		t.db.Exec(ctx, Expand(purgeSQL, t.vars, Vars{"table": "interlock_registers"})),
	)
}

func parseInt(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }

func formatInt(n int64) string { return strconv.FormatInt(n, 10) }
