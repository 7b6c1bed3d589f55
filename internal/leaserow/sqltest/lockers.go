package sqltest

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

// Contend has Lockers race, in batches, for neighbouring keys that were never used.
func Contend(s Site, open func() interlock.Locker) {
	const lockers, keys, rounds = 4, 8, 6
	var inside, tokens [rounds * keys]atomic.Int64
	var racers errgroup.Group
	ctx := s.Context()
	for range lockers {
		l := open()
		for k := range keys {
			racers.Go(func() error {
				for i := k; i < len(inside); i += keys {
					lease, err := l.Lock(ctx, fmt.Sprint("new", i))
					if err != nil {
						return err
					}
					if inside[i].Add(1) != 1 || tokens[i].Swap(lease.Token()) >= lease.Token() {
						return fmt.Errorf("key %d has two holders, or token %d is no higher than the last", i, lease.Token())
					}
					time.Sleep(time.Millisecond)
					inside[i].Add(-1)
					if err := lease.Unlock(ctx); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	s.OK(racers.Wait())
}

// Outlast checks that a lease of one Locker, with a short TTL, is renewed and keeps
// out the other, which has it after the Unlock with a token close to the clock.
func Outlast(s Site, holder, other interlock.Locker) {
	lease := s.Lock(holder, "outlast")
	time.Sleep(holder.Guarantees().TTL * 5 / 4)
	s.Is(lockErr(other.TryLock(s.Context(), "outlast")), interlock.ErrBusy)
	s.OK(lease.Unlock(s.Context()))
	if token := s.Lock(other, "outlast").Token(); time.Since(time.UnixMicro(token)).Abs() > Promptly {
		s.T.Errorf("token %d is far from the clock", token)
	}
}

func lockErr(_ interlock.Lease, err error) error { return err }

// Is checks that err matches target, has each of the words, and shows no password.
func (s Site) Is(err, target error, words ...string) {
	s.T.Helper()
	if !errors.Is(err, target) || strings.Contains(err.Error(), testserver.SQLPassword) {
		s.T.Fatalf("the error is %v; want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			s.T.Errorf("the error %q lacks %q", err, word)
		}
	}
}

// CheckSchema takes a site whose database is empty. Its user may create the schema.
// grant gives limited, which has no rights on the tables at first, those to use them.
func CheckSchema(s, limited Site, schema string, grant func()) {
	s.Is(s.With("create=false").OpenErr(), driver.ErrConfig, schema)
	s.Is(limited.OpenErr(), driver.ErrDenied, schema)

	var starters errgroup.Group
	for range 8 {
		starters.Go(s.OpenErr)
	}
	s.OK(starters.Wait())

	grant()
	Contend(s, limited.Open)
	s.Lock(limited.With("create=false").Open(), "k")
}

// Verdict returns what a review of the site makes of one setting.
func (s Site) Verdict(setting string) driver.Verdict {
	findings, err := s.Driver().(driver.Reviewer).Review(s.Context())
	s.OK(err)
	for _, f := range findings {
		if f.Setting == setting {
			return f.Verdict
		}
	}
	return ""
}

// CheckTLS checks a site whose user must use TLS, with its password in a file.
func CheckTLS(s Site, user string, certs testserver.Certs) {
	file := filepath.Join(s.T.TempDir(), "password")
	s.OK(os.WriteFile(file, []byte(testserver.SQLPassword+"\n"), 0o600))
	s = s.As(user, "").With(url.Values{"password_file": {file}}.Encode())
	s.Lock(s.With(certs.Params()).Open(), "k")
	s.Is(s.OpenErr(), driver.ErrDenied)

	strangers, err := testserver.WriteCerts(s.T.TempDir())
	s.OK(err)
	s.Is(s.With(url.Values{"tls_ca": {strangers.CA}}.Encode()).OpenErr(), driver.ErrDenied, "certificate")
}
