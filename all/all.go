// Package all registers every backend's URL schemes with interlock.Open. Import
// it for that effect where the URL comes from configuration. A program that
// imports single backends instead links only their clients.
package all

import (
	// Each backend registers itself.
	_ "github.com/interlock-go/interlock/etcd"
	_ "github.com/interlock-go/interlock/fallback"
	_ "github.com/interlock-go/interlock/file"
	_ "github.com/interlock-go/interlock/memory"
	_ "github.com/interlock-go/interlock/mysql"
	_ "github.com/interlock-go/interlock/postgres"
	_ "github.com/interlock-go/interlock/redis"
	_ "github.com/interlock-go/interlock/redlock"
	_ "github.com/interlock-go/interlock/zookeeper"
)
