package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/interlock-go/interlock/driver"
)

const clientsDir = "clients"

// A client is one Locker's presence in a folder: a file that it keeps locked.
// Its entries count for as long as that lock does, so they need no descriptor of
// their own, and all end with the process.
type client struct {
	*folder
	id       string
	presence *handle

	mu      sync.Mutex
	entries map[string]bool // ids that may be in the folder
}

func newClient(ctx context.Context, dir, namespace string) (*client, error) {
	f, err := openFolder(dir, namespace)
	if err != nil {
		return nil, err
	}
	c := &client{folder: f, entries: map[string]bool{}}
	if err = f.mkdir(clientsDir); err == nil {
		c.presence, err = await(ctx, func() (*handle, error) {
			c.id = driver.NewID() // a sweep that beat the last try may yet unlink its name
			return f.lock(clientFile(c.id), os.O_RDWR|os.O_CREATE)
		})
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return c, nil
}

func clientFile(id string) string { return path.Join(clientsDir, id) }

// visible reports whether others who open the folder by its path would find c.
// They would not once it has been emptied, removed or replaced.
func (c *client) visible() (bool, error) {
	named, err := os.Lstat(filepath.Join(c.Name(), c.presence.name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(named, c.presence.info), err
}

// alive reports whether a client may still be running. In doubt, it is.
func (c *client) alive(id string) bool {
	if id == c.id {
		return true
	}
	h, err := c.open(clientFile(id), os.O_RDONLY)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer h.release()
	return tryLock(h.File, false) != nil // shared, so that one probe does not mislead another
}

// census returns alive, with each client probed only once.
func (c *client) census() func(id string) bool {
	known := map[string]bool{}
	return func(id string) bool {
		if _, probed := known[id]; !probed {
			known[id] = c.alive(id)
		}
		return known[id]
	}
}

func (c *client) track(id string, stored bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored {
		c.entries[id] = true
	} else {
		delete(c.entries, id)
	}
}

// sweep removes what dead clients left. Their own files go last, so that a sweep
// that fails or is cut short is done again by a later one.
func (c *client) sweep(ctx context.Context) {
	ids, _ := c.names(clientsDir)
	dead := slices.DeleteFunc(ids, c.alive)
	if len(dead) == 0 || !c.prune(ctx) {
		return
	}
	for _, id := range dead {
		if h, err := c.open(clientFile(id), os.O_RDONLY); err == nil {
			if tryLock(h.File, false) == nil && c.refresh(h) == nil { // else it was only being born
				_ = c.Remove(h.name)
			}
			h.release()
		}
	}
}

// prune removes dead clients' entries from every key, and reports whether it
// finished. It waits for no other process.
func (c *client) prune(ctx context.Context) bool {
	names, err := c.keyFiles()
	alive := c.census()
	for _, name := range names {
		if ctx.Err() != nil {
			return false
		}
		err = errors.Join(err, c.update(noWait, name, 0, func(q *queue) error {
			q.remove(func(e *entry) bool { return !alive(e.client) })
			return nil
		}))
	}
	return err == nil
}

// leave frees all that c still holds.
func (c *client) leave(ctx context.Context) error {
	c.mu.Lock()
	clean := len(c.entries) == 0
	c.mu.Unlock()
	if clean {
		_ = c.Remove(c.presence.name) // else a sweep takes it
	}
	c.presence.release()
	if !clean {
		(&client{folder: c.folder}).sweep(ctx) // as a stranger, to whom c is now dead
	}
	return c.Close()
}
