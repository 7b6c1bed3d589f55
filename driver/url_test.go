package driver_test

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
	"pgregory.net/rapid"
)

// A reading is all that a networked backend takes from a URL.
type reading struct {
	*driver.URL
	*driver.Config
	net driver.Network
}

func read(text string) (r reading, err error) {
	if r.URL, err = driver.ParseURL(text); err != nil {
		return r, err
	}
	r.Config = driver.NewConfig()
	for name, value := range r.Query {
		r.Params.Set(name, value)
	}
	if err := r.Resolve(); err != nil {
		return r, err
	}
	if r.net, err = r.Network(&r.Params, 1000); err != nil {
		return r, err
	}
	return r, r.Params.Err()
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]driver.Network{
		"x://h":                      {Addrs: []string{"h:1000"}},
		" \tX://h:1/ \r\n":           {Addrs: []string{"h:1"}},
		"x://a:1,b, c:3,":            {Addrs: []string{"a:1", "b:1000", "c:3"}},
		"x://[::1]:1,[::2],::3":      {Addrs: []string{"[::1]:1", "[::2]:1000", "[::3]:1000"}},
		"x://[fe80::1%25eth0]:1":     {Addrs: []string{"[fe80::1%eth0]:1"}},
		"x://:p@h?":                  {Addrs: []string{"h:1000"}, Password: "p"},
		"x://u:p@s:s#w, d+@h":        {Addrs: []string{"h:1000"}, User: "u", Password: "p@s:s#w, d+"},
		"x://u%40x:%2F%3F%25@h":      {Addrs: []string{"h:1000"}, User: "u@x", Password: "/?%"},
		"x://h/?TTL=5s&owner=me@hq&": {Addrs: []string{"h:1000"}},
	} {
		r, err := read(text)
		if err != nil || r.Scheme != "x" || r.Path != "" || !reflect.DeepEqual(r.net, want) {
			t.Errorf("%q: got %+v, %v; want %+v", text, r.net, err, want)
		}
	}
}

func TestCommonParameters(t *testing.T) {
	r, err := read("x://h?ttl=3s&namespace=/biz/locks/&owner=me&order=STRICT&require=fleet,+fair&min_token=7&connect=lazy&max_waiters=9")
	if err != nil {
		t.Fatal(err)
	}
	r.Params = driver.Params{}
	want := driver.Config{
		TTL: 3e9, Namespace: "biz/locks", Owner: "me", Strict: true,
		Require: []driver.Trait{driver.Fleet, driver.Fair}, MinToken: 7, Lazy: true, MaxWaiters: 9,
	}
	if !reflect.DeepEqual(*r.Config, want) {
		t.Errorf("got %+v", *r.Config)
	}
}

func TestWrapperMembers(t *testing.T) {
	u, err := driver.ParseURL("wrap://?a=b \n file:///my locks\tx://h ")
	if err != nil || !reflect.DeepEqual(u.Members, []string{"file:///my locks", "x://h"}) || u.Query["a"] != "b" {
		t.Errorf("got %+v, %v", u, err)
	}
}

func TestBadURLNamesTheFixAndHidesThePassword(t *testing.T) {
	for text, fix := range map[string]string{
		"":                               "starts with a scheme",
		"root:SECRET@tcp(h)/db":          "starts with a scheme",
		"x://":                           "no host",
		"x://u:SECRET":                   "host:port",
		"x://u:SECRET@h:70000":           "1 to 65535",
		"x://u:12/SECRET@h":              "%2F",
		"x://u:12?SECRET=b@h":            "%3F",
		"x://u:SECRET%@h":                "%25",
		"x://h?password=SECRET":          "password_file",
		"x://?order=turns,y://:SECRET@h": "blank between",
		"x://h?tls_ca=/c,y://:SECRET@h":  "blank between",
		"x://h?x_password=a&SECRET":      "%26",
		"x://h?ttl=5s?password=SECRET":   "join them with &",
		"x://h?ttl=5s,password=SECRET":   "with a unit",
		"x://u:SECRET@h?ttl=10":          "such as 10s",
		"x://u:SECRET@h?ttl=1ms":         "100ms to 24h",
		"x://h?ttl=1s&ttl=2s":            "twice",
		"x://h?order=fifo":               "turns or strict",
		"x://h?require=fast":             "fleet, durable or fair",
		"x://h?namespace=a/../b":         "letters, digits",
		"x://h?namespace={a}":            "letters, digits",
		"x://h?min_token=-1":             "0 or more",
		"x://u:SECRET@h?password_file=f": "keep one",
		"x://h?password_file=/no/file":   "/no/file",
		"x://h?tls_cert=c":               "give both",
		"x://h?tls=false&tls_ca=c":       "contradicts",
	} {
		_, err := read(text)
		if !errors.Is(err, driver.ErrConfig) || !strings.Contains(err.Error(), fix) || strings.Contains(strings.ToUpper(err.Error()), "SECRET") {
			t.Errorf("%q: got %v, want a mention of %q", text, err, fix)
		}
	}
}

func TestPasswordFileAndCertificates(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "password")
	certs, err := testserver.WriteCerts(dir)
	if err := errors.Join(err, os.WriteFile(file, []byte("\uFEFF p w \r\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	r, err := read("x://h?password_file=" + url.QueryEscape(file) + "&" + certs.Params())
	if err != nil || r.net.Password != " p w " || r.net.TLS.RootCAs == nil || len(r.net.TLS.Certificates) != 1 {
		t.Errorf("got %+v, %v", r.net, err)
	}
}

func TestUnknownSchemeHintsAtTheImport(t *testing.T) {
	_, err := driver.Open(&driver.URL{Scheme: "nosuch"}, driver.NewConfig())
	if !errors.Is(err, driver.ErrConfig) || !strings.Contains(err.Error(), "interlock/all") {
		t.Errorf("got %v", err)
	}
}

func TestAnyEscapedLoginSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user, password := rapid.String().Draw(t, "user"), rapid.String().Draw(t, "password")
		r, err := read("x://" + url.UserPassword(user, password).String() + "@h/db")
		if err != nil || r.net.User != user || r.net.Password != password {
			t.Fatalf("got %+v, %v", r.net, err)
		}
	})
}

// FuzzPasswordStaysHidden types a password raw, whatever it contains.
func FuzzPasswordStaysHidden(f *testing.F) {
	for _, around := range []string{"", "/", "?", "#", "@", "%", ":", ",", "&a=", " y://", "1?ttl=", "1?a=b&owner="} {
		f.Add(around, around)
		f.Add("", around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		if _, err := read("x://u:" + before + secret + after + "@h:1/db?ttl=2s"); err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("%q", err)
		}
	})
}
