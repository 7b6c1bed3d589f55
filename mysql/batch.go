package mysql

import (
	"strconv"
	"strings"

	"github.com/interlock-go/interlock/internal/leaserow"
)

// A column is one argument of a statement that works on many rows.
type column struct{ name, sqlType string }

// The types of column.
const (
	nameType   = "VARCHAR(1536) CHARACTER SET ascii"
	markType   = "VARCHAR(128) CHARACTER SET ascii"
	textType   = "VARCHAR(4200) CHARACTER SET ascii"
	editType   = "TEXT CHARACTER SET ascii" // there can be more of these than VARCHARs fit in a row
	numberType = "BIGINT"
)

// batch returns the $batch of a statement, and the $name of each column. The
// values come row after row. A lone row is written into the statement. More are
// joined as a table, ahead of the real one so that its rows are locked in order.
func batch(columns []column, values []string) leaserow.Vars {
	vars := make(leaserow.Vars, len(columns)+1)
	if len(values) == len(columns) {
		vars["batch"] = ""
		for i, c := range columns {
			if vars[c.name] = values[i]; c.sqlType != numberType {
				vars[c.name] = quote(values[i])
			}
		}
		return vars
	}

	var table strings.Builder
	table.WriteString(`JSON_TABLE('[["`)
	for i, value := range values {
		if i%len(columns) > 0 {
			table.WriteString(`","`)
		} else if i > 0 {
			table.WriteString(`"],["`)
		}
		table.WriteString(value)
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		alias := "c" + strconv.Itoa(i)
		definitions[i] = alias + " " + c.sqlType + " PATH '$[" + strconv.Itoa(i) + "]'"
		vars[c.name] = "b." + alias
	}
	table.WriteString(`"]]', '$[*]' COLUMNS (` + strings.Join(definitions, ", ") + ")) b STRAIGHT_JOIN")
	vars["batch"] = table.String()
	return vars
}

// quote returns the literal for text that needs no escaping.
func quote(text string) string {
	if text == "" {
		return "X''" // one of MariaDB's SQL modes reads '' as NULL
	}
	return "'" + text + "'"
}
