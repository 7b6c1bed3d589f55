package file

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/keyname"
)

// A key's file starts with a header that gives the offset, length and checksum
// of its queue. A new queue is written clear of the old one, and the header last,
// so a writer that is killed leaves one or the other whole, and readers need no lock.
const (
	magic        = "interlock "
	version      = magic + "1 "
	headerFormat = version + "%08x %08x %08x\n"
	headerSize   = len(version) + 3*9
	maxFileSize  = 64 << 20
)

// errTorn means that a file was read while it changed, or was hit by a power cut.
var errTorn = errors.New("the key's file is damaged")

// A span is where in its file a queue lies.
type span struct{ offset, length int }

// peek reads the queue in a key's file. Changes to it are not stored.
func (f *folder) peek(ctx context.Context, name string) (*queue, error) {
	h, err := f.open(name, os.O_RDONLY)
	if err == nil {
		defer h.Close()
		if q, _, err := load(h); err == nil {
			return q, nil
		}
	} else if errors.Is(err, fs.ErrNotExist) {
		return &queue{}, nil
	}
	var seen *queue
	err = f.update(ctx, name, 0, func(q *queue) error { seen = q; return nil })
	return seen, err
}

// update runs change on a key's queue under its file's lock, and stores the
// result. An empty queue has no file; flag says whether one may be created.
func (f *folder) update(ctx context.Context, name string, flag int, change func(*queue) error) error {
	h, err := await(ctx, func() (*handle, error) { return f.lock(name, os.O_RDWR|flag) })
	if errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE == 0 {
		return change(&queue{})
	} else if err != nil {
		return err
	}
	defer h.release()
	q, old, err := load(h)
	if errors.Is(err, errTorn) { // nobody is writing, and a power cut leaves no holders
		q = &queue{}
	} else if err != nil {
		return err
	}
	err = change(q)
	switch {
	case len(q.entries) == 0:
		return errors.Join(err, f.Remove(name))
	case err == nil && q.changed:
		return save(h, q, old)
	}
	return err
}

func load(h *handle) (*queue, span, error) {
	if h.info.Size() == 0 {
		return &queue{}, span{}, nil
	}
	data := make([]byte, min(h.info.Size(), maxFileSize))
	n, err := h.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, span{}, err
	}
	return decodeFile(data[:n])
}

func decodeFile(data []byte) (*queue, span, error) {
	header := string(data[:min(len(data), headerSize)])
	if len(header) == headerSize && strings.HasPrefix(header, magic) && !strings.HasPrefix(header, version) {
		return nil, span{}, fmt.Errorf("%w: the key's file is in a newer format; upgrade Interlock", driver.ErrUnsupported)
	}
	var offset, length, sum uint32
	if _, err := fmt.Sscanf(header, headerFormat, &offset, &length, &sum); err != nil || int64(offset)+int64(length) > int64(len(data)) {
		return nil, span{}, errTorn
	}
	body := data[offset:][:length]
	if crc32.ChecksumIEEE(body) != sum {
		return nil, span{}, errTorn
	}
	q, ok := decodeQueue(string(body))
	if !ok {
		return nil, span{}, errTorn
	}
	return q, span{int(offset), int(length)}, nil
}

func save(file io.WriterAt, q *queue, old span) error {
	body := encodeQueue(q)
	offset := headerSize
	if offset+len(body) > old.offset {
		offset = max(offset, old.offset+old.length)
	}
	if offset+len(body) > maxFileSize {
		return errors.New("the key has too many holders and waiters")
	}
	if _, err := file.WriteAt(body, int64(offset)); err != nil {
		return err
	}
	_, err := file.WriteAt(fmt.Appendf(nil, headerFormat, offset, len(body), crc32.ChecksumIEEE(body)), 0)
	return err
}

// encodeQueue writes a line with the key, then a line for each entry.
func encodeQueue(q *queue) []byte {
	const usualLine = 160
	b := append(make([]byte, 0, (1+len(q.entries))*usualLine), keyname.Escape(q.key)+"\n"...)
	for _, e := range q.entries {
		mode := "exclusive"
		if e.shared {
			mode = "shared"
		}
		for _, word := range [...]string{keyname.Escape(e.id), e.client, mode} {
			b = append(append(b, word...), ' ')
		}
		for _, n := range [...]int64{e.token, e.since.UnixMicro(), e.due.UnixMicro()} {
			b = append(strconv.AppendInt(b, n, 10), ' ')
		}
		b = append(b, keyname.Escape(e.owner)+" "+keyname.Escape(e.note)+"\n"...)
	}
	return b
}

func decodeQueue(body string) (q *queue, ok bool) {
	ok = true
	text := func(field string) string {
		s, valid := keyname.Unescape(field)
		ok = ok && valid
		return s
	}
	number := func(field string) int64 {
		n, err := strconv.ParseInt(field, 10, 64)
		ok = ok && err == nil
		return n
	}
	key, lines, _ := strings.Cut(body, "\n")
	entries := make([]entry, 0, strings.Count(lines, "\n"))
	var f []string
	for line := range strings.Lines(lines) {
		f = slices.AppendSeq(f[:0], strings.SplitSeq(strings.TrimSuffix(line, "\n"), " "))
		if len(f) < 8 { // later versions may add fields
			return nil, false
		}
		entries = append(entries, entry{
			id: text(f[0]), client: f[1], shared: f[2] == "shared", token: number(f[3]),
			since: time.UnixMicro(number(f[4])), due: time.UnixMicro(number(f[5])), owner: text(f[6]), note: text(f[7]),
		})
	}
	q = &queue{key: text(key), entries: make([]*entry, len(entries))}
	for i := range entries {
		q.entries[i] = &entries[i]
	}
	return q, ok
}

// keyFiles names the file of every key that has one.
func (f *folder) keyFiles() ([]string, error) {
	names, err := f.names(".")
	return slices.DeleteFunc(names, func(name string) bool { return len(name) != 2*hashBytes }), err
}
