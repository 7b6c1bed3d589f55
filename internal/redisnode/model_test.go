package redisnode_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
	rt "github.com/interlock-go/interlock/internal/redisnode/redistest"
	"github.com/interlock-go/interlock/internal/testserver"
)

// A model is a fair read-write lock that another client can also take when it is free.
type model struct {
	entries []driver.Entry // in order of arrival
	foreign bool
}

func (m *model) find(id string) int {
	return slices.IndexFunc(m.entries, func(e driver.Entry) bool { return e.ID == id })
}

func (m *model) promote() {
	for i := range m.entries {
		if m.foreign || i > 0 && (!m.entries[0].Shared || !m.entries[i].Shared) {
			return
		}
		m.entries[i].Held = true
	}
}

func (m *model) renew(id string) driver.Status {
	i := m.find(id)
	if i < 0 {
		return driver.Gone
	}
	if m.promote(); m.entries[i].Held {
		return driver.Granted
	}
	return driver.Queued
}

func (m *model) acquire(req driver.Request) driver.Status {
	if m.find(req.ID) < 0 {
		m.entries = append(m.entries, driver.Entry{Ref: req.Ref, Shared: req.Shared})
	}
	status := m.renew(req.ID)
	if status == driver.Queued && !req.Queue {
		m.release(req.ID)
		return driver.Busy
	}
	return status
}

func (m *model) release(id string) driver.Status {
	i := m.find(id)
	if i < 0 {
		return driver.Gone
	}
	m.entries = slices.Delete(m.entries, i, i+1)
	m.promote()
	return driver.Released
}

func TestScriptsFollowTheModel(t *testing.T) {
	r, m, random := newRig(t, 0), &model{}, rand.New(rand.NewPCG(1, 2))
	highest := map[bool]int64{} // token, by whether it was shared
	granted := map[string]bool{}
	for step := range 1500 {
		n := random.IntN(5)
		id := strconv.Itoa(n)
		req := driver.Request{Ref: ref(id), Shared: n < 3, Queue: n != 0 && n != 4, Tokens: 1}
		switch op := random.IntN(10); {
		case op < 3:
			r.want(m.acquire(req), r.scripts.Acquire([]redisnode.Ask{{Request: req}}, 0))
		case op < 4:
			r.want(m.renew(id), r.renew(id))
		case op < 9:
			r.want(m.release(id), r.release(id))
			delete(granted, id)
		case m.foreign:
			m.foreign = rt.Do(t, r.server, "DEL", "ns:k") != "1"
		default:
			m.foreign = rt.Do(t, r.server, "SET", "ns:k", "foreign", "NX") == "OK"
			if held := slices.ContainsFunc(m.entries, func(e driver.Entry) bool { return e.Held }); m.foreign == held {
				t.Fatalf("step %d: SET NX gave %v beside %+v", step, m.foreign, m.entries)
			}
		}

		listed, err := r.node.List(t.Context(), r.scripts, "k")
		testserver.Must(t, err)
		slices.SortStableFunc(listed, func(a, b redisnode.Listed) int { return cmp.Compare(a.Token, b.Token) })
		for _, e := range listed {
			if i := m.find(e.ID); e.ID[0] != '#' && (i < 0 || m.entries[i].Held != e.Held) {
				t.Fatalf("step %d: the server has %+v, and the model %+v", step, e, m.entries)
			}
			if e.Token > 0 && !granted[e.ID] {
				if e.Token <= highest[false] || !e.Shared && e.Token <= highest[true] {
					t.Fatalf("step %d: token %d follows %v", step, e.Token, highest)
				}
				granted[e.ID], highest[e.Shared] = true, e.Token
			}
		}
	}
}
