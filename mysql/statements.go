package mysql

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/interlock-go/interlock/internal/leaserow"
)

var (
	//go:embed sql/join.sql
	joinSQL string
	//go:embed sql/leave.sql
	leaveSQL string
	//go:embed sql/present.sql
	presentSQL string
	//go:embed sql/patch.sql
	patchSQL string
	//go:embed sql/prune.sql
	pruneSQL string
	//go:embed sql/raise.sql
	raiseSQL string
	//go:embed sql/crowd.sql
	crowdSQL string
)

// clock is the start of the statement, whatever the session's time zone.
const clock = "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6))"

var (
	nameColumn  = column{"name", nameType}
	markColumn  = column{"mark", markType}
	joinColumns = []column{
		nameColumn, markColumn, {"tail", textType}, {"conflict", markType},
		{"queue", numberType}, {"tokens", numberType}, {"min_token", numberType},
	}
)

func (*database) Quote(text string) string { return quote(text) }

func (*database) Clock() string { return clock }

// uncrowded is how statements usually run. A join cannot know that it is part of a
// crowd, so it leaves a long line alone, and is made again once that has been read.
var uncrowded = leaserow.Vars{
	"crowd":      "",
	"floor_lock": "/*!80000 FOR SHARE OF f */ /*M! LOCK IN SHARE MODE */",
	"max_line":   strconv.Itoa(leaserow.CrowdedLine),
}

// admission returns the parts of a statement that depend on whether it meets a crowd.
func (d *database) admission(crowded bool) leaserow.Vars {
	if !crowded {
		return uncrowded
	}
	return leaserow.Vars{
		"crowd":      leaserow.Expand(crowdSQL, d.vars),
		"floor_lock": "/*!80000 FOR UPDATE OF f */ /*M! FOR UPDATE */",
		"max_line":   strconv.Itoa(leaserow.MaxLine),
	}
}

func (d *database) Join(ctx context.Context, arrivals []leaserow.Arrival) ([]int64, error) {
	values := make([]string, 0, len(arrivals)*len(joinColumns))
	crowded := false
	for _, a := range arrivals {
		crowded = crowded || a.Crowded
		queue := "0"
		if a.Queue {
			queue = "1"
		}
		values = append(values, a.Name, a.Mark, a.Tail, a.Conflict, queue, strconv.Itoa(a.Tokens), strconv.FormatInt(a.MinToken, 10))
	}
	out, err := d.write(ctx, joinSQL, batch(joinColumns, values), d.admission(crowded))
	tokens := make([]int64, len(arrivals))
	if len(arrivals) == 1 {
		tokens[0] = out.lastID
	}
	return tokens, err
}

func (d *database) Leave(ctx context.Context, departures []leaserow.Departure) ([]bool, error) {
	values := make([]string, 0, 2*len(departures))
	crowded := false
	for _, departure := range departures {
		crowded = crowded || departure.Crowded
		values = append(values, departure.Name, departure.Mark)
	}
	vars := batch([]column{nameColumn, markColumn}, values)
	if len(departures) == 1 {
		out, err := d.write(ctx, leaveSQL, vars, d.admission(crowded))
		return []bool{out.rows == 0}, err
	}

	// A count of rows would not say which holder to tell that its lease was lost.
	rows, err := d.Query(ctx, leaserow.Expand(presentSQL, vars, d.vars))
	if err != nil {
		return nil, err
	}
	present := make(map[string]bool, len(rows))
	for _, row := range rows {
		present[row[0]] = true
	}
	gone := make([]bool, len(departures))
	for i, departure := range departures {
		gone[i] = !present[departure.Name]
	}
	_, err = d.write(ctx, leaveSQL, vars, d.admission(crowded))
	return gone, err
}

func (d *database) Patch(ctx context.Context, patches []leaserow.Patch) (int, error) {
	width, crowded := 0, false
	for _, p := range patches {
		width, crowded = max(width, len(p.Edits)), crowded || p.Crowded
	}
	columns, patched := []column{nameColumn}, "l.line"
	for i := range width {
		from, to := fmt.Sprint("old", i), fmt.Sprint("new", i)
		columns = append(columns, column{from, editType}, column{to, editType})
		patched = fmt.Sprintf("REPLACE(%s, $%s, $%s)", patched, from, to)
	}
	values := make([]string, 0, len(patches)*len(columns))
	for _, p := range patches {
		values = append(values, p.Name)
		for _, edit := range p.Edits {
			values = append(values, edit.Old, edit.New)
		}
		values = append(values, make([]string, 2*(width-len(p.Edits)))...) // replacing nothing does nothing
	}
	vars := batch(columns, values)
	vars["patched"] = leaserow.Expand(patched, vars)
	out, err := d.write(ctx, patchSQL, vars, d.admission(crowded))
	return int(out.rows), err
}

func (d *database) Prune(ctx context.Context, names []string, floor int64) error {
	vars := batch([]column{nameColumn}, names)
	vars["floor"] = strconv.FormatInt(floor, 10)
	_, err := d.write(ctx, pruneSQL, vars)
	return err
}

func (d *database) Raise(ctx context.Context, name string, n int64) (int64, error) {
	out, err := d.write(ctx, raiseSQL, leaserow.Vars{"name": quote(name), "value": strconv.FormatInt(n, 10)})
	return out.lastID, err
}
