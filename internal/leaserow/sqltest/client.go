package sqltest

import "github.com/interlock-go/interlock/driver"

// A client is a driver that has been pinged.
type client struct {
	Site
	driver.Driver
}

func connect(s Site) client {
	c := client{s, s.Driver()}
	s.OK(c.Ping(s.Context()))
	return c
}

func request(key string, shared bool) driver.Request {
	return driver.Request{Ref: driver.Ref{Key: key, ID: driver.NewID()}, Shared: shared, Queue: true, Tokens: 3}
}

func refsOf(reqs ...driver.Request) []driver.Ref {
	refs := make([]driver.Ref, len(reqs))
	for i, req := range reqs {
		refs[i] = req.Ref
	}
	return refs
}

// all returns a check that a call gave the wanted answer for every item.
func (c client) all(want driver.Status) func([]driver.Result, error) []driver.Result {
	return func(results []driver.Result, err error) []driver.Result {
		c.T.Helper()
		c.OK(err)
		for i, r := range results {
			if r.Status != want {
				c.T.Fatalf("item %d: %+v; want status %d", i, r, want)
			}
		}
		return results
	}
}

func (c client) acquire(want driver.Status, req driver.Request) driver.Result {
	c.T.Helper()
	return c.all(want)(c.Acquire(c.Context(), []driver.Request{req}))[0]
}

func (c client) release(reqs ...driver.Request) {
	c.T.Helper()
	c.all(driver.Released)(c.Release(c.Context(), refsOf(reqs...)))
}

func (c client) raise(name string, n int64) int64 {
	old, err := c.Raise(c.Context(), name, n)
	c.OK(err)
	return old
}

func (c client) awaitPruning() {
	c.T.Helper()
	c.Eventually("no row is left", func() bool {
		c.all(driver.Gone)(c.Renew(c.Context(), nil))
		return c.Value("SELECT COUNT(*) FROM interlock_leases WHERE namespace = $ns") == "0"
	})
}
