package main

import "github.com/spf13/cobra"

func newRoot(interrupts *interrupts) *cobra.Command {
	root := &cobra.Command{
		Use:   "interlock",
		Short: "Run commands under distributed locks",
		Long: `Interlock runs commands under distributed locks, and shows, breaks and checks them.

The store comes from --backend URL, --config FILE or the variable INTERLOCK_URL:

  file:///var/lock/app            one host, no server
  redis://host:6379               also rediss, redis+sentinel, redis+cluster, redlock
  zookeeper://h1,h2,h3
  etcd://h1,h2,h3
  mysql://user:password@host/db
  postgres://user:password@host/db`,
		Example: `  export INTERLOCK_URL=redis://localhost
  interlock run nightly -- ./backup.sh
  interlock status`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("interlock {{.Version}}\n")
	store := &storeFlags{}
	store.addTo(root)
	root.AddCommand(
		newRun(store, interrupts),
		newStatus(store),
		newBreak(store),
		newCheck(store),
		newBench(store),
		newSchema(store),
		newVersion(),
	)
	return root
}
