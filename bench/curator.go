package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/internal/workload"
)

//go:embed CuratorLoad.java
var curatorSource []byte

// A curatorSession is a JVM that runs a workload on Curator's InterProcessMutex.
type curatorSession struct {
	dir     string
	jvm     *exec.Cmd
	orders  io.WriteCloser
	results *json.Decoder
}

func startCurator(_ context.Context, addrs []string, shape workload.Shape) (_ session, err error) {
	c := &curatorSession{}
	if c.dir, err = os.MkdirTemp("", "interlock-curator-"); err != nil {
		return nil, err
	}
	source := filepath.Join(c.dir, "CuratorLoad.java")
	c.jvm, err = testserver.Java(
		[]string{"slf4j-nop", "zookeeper", "guava", "curator-client", "curator-framework", "curator-recipes"},
		source, strings.Join(addrs, ","), strconv.Itoa(shape.Clients), strconv.Itoa(shape.Goroutines),
		strconv.Itoa(shape.Keys), strconv.FormatInt(int64(shape.Hold), 10))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	orders, inErr := c.jvm.StdinPipe()
	results, outErr := c.jvm.StdoutPipe()
	if err := errors.Join(inErr, outErr, os.WriteFile(source, curatorSource, 0o600), c.jvm.Start()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	c.orders, c.results = orders, json.NewDecoder(results)
	return c, nil
}

func (c *curatorSession) run(_ context.Context, d time.Duration) (r workload.Result) {
	_, err := fmt.Fprintln(c.orders, d.Milliseconds())
	if err := errors.Join(err, c.results.Decode(&r)); err != nil {
		return workload.Result{Failures: 1, Problem: "Curator: " + err.Error()}
	}
	r.Total = r.Ops * 6 / 5
	return r
}

// warmUp is long, so that the JVM has compiled the hot path.
func (*curatorSession) warmUp(round time.Duration) time.Duration { return 4 * round }

func (c *curatorSession) close() {
	c.orders.Close()
	_ = c.jvm.Wait() // a failure has shown in the results
	os.RemoveAll(c.dir)
}
