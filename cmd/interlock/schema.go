package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/mysql"
	"github.com/interlock-go/interlock/postgres"
)

// schemas holds the SQL for each URL scheme that needs any.
var schemas = map[string]string{"mysql": mysql.Schema, "postgres": postgres.Schema, "postgresql": postgres.Schema}

func newSchema(store *storeFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "schema [mysql|postgres]",
		Short: "Print the SQL that creates the lock tables",
		Long: `Schema prints the SQL for a database whose user may not create tables, or whose URL
has create=false. Without an argument it goes by the backend's URL. It connects to nothing.`,
		Example:   `  interlock schema postgres | psql app`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: []string{"mysql", "postgres"},
		RunE: func(cmd *cobra.Command, schemes []string) (err error) {
			if len(schemes) == 0 {
				schemes, err = schemesInUse(cmd, store)
			}
			if err != nil {
				return err
			}
			found := map[string]bool{}
			for _, scheme := range schemes {
				if sql, ok := schemas[scheme]; ok {
					found[sql] = true
				}
			}
			if len(found) != 1 {
				return usageError(cmd, "say which database, as in '%s postgres': only mysql and postgres have a schema", cmd.CommandPath())
			}
			_, err = io.WriteString(cmd.OutOrStdout(), slices.Collect(maps.Keys(found))[0])
			return err
		},
	}
}

func schemesInUse(cmd *cobra.Command, store *storeFlags) (schemes []string, err error) {
	c, err := store.routes(cmd)
	if err != nil {
		return nil, fmt.Errorf("name the database, mysql or postgres, or else its backend: %w", err)
	}
	var urls []string
	for _, route := range c.Routes {
		urls = append(urls, route.URL)
	}
	for len(urls) > 0 {
		u, err := driver.ParseURL(urls[0])
		if err != nil {
			return nil, err
		}
		schemes, urls = append(schemes, u.Scheme), append(urls[1:], u.Members...)
	}
	return schemes, nil
}
