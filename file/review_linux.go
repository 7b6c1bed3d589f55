package file

import (
	"golang.org/x/sys/unix"

	"github.com/interlock-go/interlock/driver"
)

func reviewFileSystem(dir string) driver.Finding {
	finding := func(value string, verdict driver.Verdict, advice string) driver.Finding {
		return driver.Finding{Setting: "file system", Value: value, Verdict: verdict, Advice: advice}
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return finding("", driver.Unknown, err.Error())
	}
	switch uint32(stat.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC:
		return finding("network or FUSE", driver.Unsafe, "other hosts that mount it are not excluded; use a local folder, or a backend with a server")
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return finding("in memory", driver.Risky, "a reboot forgets which periods have run; use a folder on disk for run-once jobs")
	}
	return finding("local", driver.Fine, "")
}
