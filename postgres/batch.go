package postgres

import (
	"strings"

	"github.com/interlock-go/interlock/internal/leaserow"
)

// A field is one argument of a function that is called for each item of a batch.
type field[T any] struct {
	name, sqlType string
	of            func(T) string
}

// batch returns the $batch of a statement, and the $name of each field. A lone
// item is written into the statement. More become a table, which is read in order.
func batch[T any](items []T, fields []field[T]) leaserow.Vars {
	vars := make(leaserow.Vars, len(fields)+1)
	if len(items) == 1 {
		vars["batch"] = ""
		for _, f := range fields {
			vars[f.name] = quote(f.of(items[0]))
		}
		return vars
	}
	var arrays, names []string
	for _, f := range fields {
		arrays, names = append(arrays, array(items, f.of)+"::"+f.sqlType+"[]"), append(names, f.name)
		vars[f.name] = "b." + f.name
	}
	vars["batch"] = "FROM unnest(" + strings.Join(arrays, ", ") + ") b (" + strings.Join(names, ", ") + ")"
	return vars
}

// array returns the literal for one field of items, which needs no escaping.
func array[T any](items []T, of func(T) string) string {
	elements := make([]string, len(items))
	for i, item := range items {
		elements[i] = of(item)
	}
	return `'{"` + strings.Join(elements, `","`) + `"}'`
}

// quote returns the literal for text that needs no escaping.
func quote(text string) string { return "'" + text + "'" }
