// Package file locks across the processes of one host, with no server. It
// registers the scheme file:///dir.
//
// A lock lasts as long as the process that holds it: the operating system frees
// it when the process ends, however it ends, and a paused holder keeps it. Child
// processes do not inherit it. The folder must be on a local file system, and
// whoever may write to it may take and break its locks.
package file

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func init() { driver.Register("file", open) }

// New returns a Locker over the folder dir, which it creates if need be.
func New(ctx context.Context, dir string, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) { return newStore(dir, cfg) }, opts...)
}

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	dir, err := folderOf(u)
	if err != nil {
		return nil, err
	}
	return newStore(dir, cfg)
}

// folderOf accepts only absolute paths: with a relative one, the same URL would
// name different locks in different processes.
func folderOf(u *driver.URL) (string, error) {
	host, path := strings.Join(u.Hosts, ","), u.Path
	if filepath.VolumeName(host) != "" { // file://C:/locks
		host, path = "", "/"+host+path
	}
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" { // file:///C:/locks
		path = rest
	}
	switch {
	case u.User != "" || u.Password != "":
		return "", fmt.Errorf("%w: file:// takes no login; write it as in file:///var/lock/app", driver.ErrConfig)
	case host != "" && !strings.EqualFold(host, "localhost") || !filepath.IsAbs(path):
		return "", fmt.Errorf("%w: file:// needs a folder's absolute path, so three slashes, as in file:///var/lock/app", driver.ErrConfig)
	}
	return path, nil
}
