package file

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/interlock-go/interlock/driver"
)

// A disk is a file whose writer is killed after some bytes. A header, which lies
// within one page, is written whole or not at all.
type disk struct {
	data   []byte
	budget int
}

func (d *disk) WriteAt(p []byte, offset int64) (int, error) {
	n := min(len(p), d.budget)
	if offset == 0 && n < len(p) {
		n = 0
	}
	d.budget -= n
	d.data = append(d.data, make([]byte, max(0, int(offset)+n-len(d.data)))...)
	copy(d.data[offset:], p[:n])
	if n < len(p) {
		return n, errors.New("killed")
	}
	return n, nil
}

func sampleQueue(key, owner, note string) *queue {
	return &queue{key: key, entries: []*entry{
		{id: "a1", client: "c1", token: 17, since: time.UnixMicro(1000), due: time.UnixMicro(2000), owner: owner, note: note},
		{id: "b2", client: "c2", shared: true, since: time.UnixMicro(3000), due: time.UnixMicro(4000)},
	}}
}

func TestStoredFormat(t *testing.T) {
	d := &disk{budget: 1 << 20}
	if err := save(d, sampleQueue("jobs/é", "web 1:42", "a\nb"), span{}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ got, want string }{
		{string(d.data), "interlock 1 00000027 00000057 c158702a\njobs%2F%C3%A9\na1 c1 exclusive 17 1000 2000 web%201:42 a%0Ab\nb2 c2 shared 0 3000 4000  \n"},
		{hashName("orders"), "1c168adb00d208e42f93314529f1fa9c0427eb63"},
		{hashName(driver.Floor), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4"},
		{namespaceName(driver.DefaultNamespace), "interlock-6e749f0d99c77cfcaceb6a549932a3cab6e591b1"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestKilledWriterLeavesTheQueueWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, longest := &disk{}, 0
		var want *queue
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 300), 1, 20).Draw(t, "sizes") {
			_, old, _ := decodeFile(d.data)
			next := sampleQueue("key", "owner", strings.Repeat("n", size))
			longest = max(longest, len(encodeQueue(next)))
			if d.budget = rapid.IntRange(0, 1000).Draw(t, "budget"); save(d, next, old) == nil {
				want = next
			}
			if got, _, err := decodeFile(d.data); !reflect.DeepEqual(got, want) {
				t.Fatalf("read %+v, %v; want %+v", got, err, want)
			}
			if len(d.data) > headerSize+3*longest {
				t.Fatalf("the file grew to %d bytes for queues of %d", len(d.data), longest)
			}
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	if _, _, err := decodeFile([]byte("interlock 2 " + strings.Repeat("x", 100))); !errors.Is(err, driver.ErrUnsupported) {
		t.Fatalf("got %v, want ErrUnsupported", err)
	}
}

func FuzzKeyFile(f *testing.F) {
	f.Add("a b\n", "%zz\xff", "interlock 1 ffffffff ffffffff 00000000\n")
	f.Add("..", "", "k\n1 2 3\n")
	f.Fuzz(func(t *testing.T, key, owner, note string) {
		_, _, _ = decodeFile([]byte(note)) // must not panic
		decodeQueue(note)
		want := sampleQueue(key, owner, note)
		if got, ok := decodeQueue(string(encodeQueue(want))); !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("read back %+v, want %+v", got, want)
		}
	})
}
