package all_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/interlock-go/interlock"

// clients gives each backend's package the module of its store's client.
var clients = map[string]string{
	"etcd":      "go.etcd.io/etcd/client/v3",
	"mysql":     "github.com/go-sql-driver/mysql",
	"postgres":  "github.com/jackc/pgx/v5",
	"redis":     "github.com/redis/go-redis/v9",
	"redlock":   "github.com/redis/go-redis/v9",
	"zookeeper": "github.com/go-zookeeper/zk",
}

// linkedModules returns the other modules that a program gets by importing a package of this one.
func linkedModules(t *testing.T, pkg string) []string {
	t.Helper()
	output, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", strings.TrimSuffix(module+"/"+pkg, "/")).Output()
	if err != nil || !strings.Contains(string(output), module) {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(output))))
	return slices.DeleteFunc(modules, func(path string) bool { return path == module })
}

func TestCoreNeedsOnlyTheStandardLibrary(t *testing.T) {
	for _, pkg := range []string{"", "driver", "memory"} {
		if others := linkedModules(t, pkg); len(others) > 0 {
			t.Errorf("%s/%s links %v", module, pkg, others)
		}
	}
}

func TestPackageLinksOnlyItsOwnClient(t *testing.T) {
	for _, pkg := range []string{"config", "conformance", "etcd", "fallback", "file", "mysql", "postgres", "redis", "redlock", "zookeeper"} {
		linked := linkedModules(t, pkg)
		for _, client := range clients {
			if got, want := slices.Contains(linked, client), client == clients[pkg]; got != want {
				t.Errorf("%s links %s: %t, want %t", pkg, client, got, want)
			}
		}
	}
}
