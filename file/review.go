package file

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"github.com/interlock-go/interlock/driver"
)

func (s *store) Review(context.Context) ([]driver.Finding, error) {
	info, err := os.Stat(s.dir)
	if err != nil {
		return nil, s.classify(err)
	}
	access := driver.Finding{Setting: "permissions", Value: info.Mode().String(), Verdict: driver.Fine}
	if runtime.GOOS == "windows" {
		access.Value, access.Verdict, access.Advice = "an access list", driver.Unknown, "let only the users who share these locks write to the folder"
	} else if info.Mode()&0o002 != 0 {
		access.Verdict, access.Advice = driver.Risky, "every user of this host can take and break these locks; use a folder that only their user or group can write to"
	}
	return []driver.Finding{access, reviewFileSystem(s.dir)}, nil
}

func (s *store) Purge(context.Context) error {
	if s.namespace == "" {
		return driver.ErrPurgeAll
	}
	return s.classify(os.RemoveAll(filepath.Join(s.dir, namespaceName(s.namespace))))
}
