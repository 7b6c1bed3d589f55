//go:build !linux

package file

import "github.com/interlock-go/interlock/driver"

func reviewFileSystem(string) driver.Finding {
	return driver.Finding{Setting: "file system", Verdict: driver.Unknown, Advice: "make sure that the folder is not on a network file system"}
}
