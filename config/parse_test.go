package config_test

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/config"
	"github.com/interlock-go/interlock/driver"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	sample, err := os.ReadFile("testdata/locks.yaml")
	check(t, err)
	want := []config.Route{
		{URL: "memory://everyday"},
		{Prefix: "billing/", URL: "memory://billing?ttl=5s", Require: []interlock.Trait{interlock.Fair}},
		{Prefix: "billing/cache/", URL: "memory://everyday"},
	}
	text := string(sample)
	for name, variant := range map[string]string{
		"plain":            text,
		"mark and CRLF":    "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
		"document markers": "---\n" + text + "---\n",
		"bare trait":       strings.Replace(text, "[fair]", "Fair", 1),
		"long default":     strings.Replace(text, "default: ", "default:\n  url: ", 1),
		"alias":            strings.NewReplacer("default: ", "default: &usual ", "url: memory://everyday", "url: *usual").Replace(text),
	} {
		if c, err := config.Parse([]byte(variant)); err != nil || !reflect.DeepEqual(c.Routes, want) {
			t.Errorf("%s: got %#v, %v", name, c, err)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	const head = "default: memory://\nroutes:\n"
	for text, want := range map[string]string{
		"":                                       "no default backend",
		"redis://:hunter2@host":                  "line 1: invalid configuration: expected fields",
		"redis://:hunter2@host: x":               "line 1: invalid configuration: unknown field;",
		"default: memory://\ndefault: memory://": "line 2: invalid configuration: default is given twice",
		"default: redis://:hunter2/x@host":       "line 1: invalid configuration: the URL has an @",
		"default: redis://:${hunter2@host":       "write a variable as ${NAME}",
		"default: ${INTERLOCK_TEST_UNSET}":       "INTERLOCK_TEST_UNSET is empty or not set",
		"default: memory://\n---\ndefault: x":    "line 2: invalid configuration: a second document",
		"default:\n\turl: memory://":             "line 2",

		"default:\n  url: redis://host\n  password: *hunter2":   "single quotes",
		"default:\n  url: redis://host\n  password: !hunter2 x": "line 3",
		"default:\n  url: redis://host\n  password: #hunter2":   "single quotes",
		"default:\n  url: redis://:hunter2@host\n  password: x": "line 3",

		head + "  a/: memory://":                                                "line 3: invalid configuration: routes is a list",
		head + "- {url: 'memory://', prefix: a/*}":                              "not a pattern",
		head + "- {url: 'memory://', prefix: a/\u00a0}":                         "invisible character",
		head + "- {url: 'memory://', prefix: “a/”}":                             "curly quote",
		head + "- url: memory://":                                               "line 3: invalid configuration: prefix is missing",
		head + "- prefix: a\n  uri: memory://":                                  `line 4: invalid configuration: unknown field "uri"`,
		head + "- {prefix: a, url: 'memory://', require: [flet]}":               `line 3: invalid configuration: require: unknown guarantee "flet"`,
		head + strings.Repeat("- {prefix: a, url: 'memory://'}\n", 2):           "line 4: invalid configuration: prefix \"a\" has a route already, on line 3",
		head + "#" + strings.Repeat(" ", config.MaxSize):                        "more than",
		head + "- {url: 'memory://', prefix: " + strings.Repeat("a", 513) + "}": "no key has more than 512",
	} {
		_, err := config.Parse([]byte(text))
		if !errors.Is(err, interlock.ErrConfig) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func defaultURL(text string) (*driver.URL, error) {
	c, err := config.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return driver.ParseURL(c.Routes[0].URL)
}

func TestAnyPasswordArrivesWhole(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		password := rapid.StringOfN(rapid.RuneFrom([]rune(`a1 :/?#@%&=+,;${}'"\*!é`)), 1, 20, -1).Draw(rt, "password")
		t.Setenv("SECRET", password)
		literal := strings.NewReplacer("'", "''", "${", "$${").Replace(password)
		for _, text := range []string{
			"default: redis://me:${SECRET}@host:1/0?ttl=1s",
			"default:\n  url: redis://me@host:1/0?ttl=1s\n  password: ${SECRET}",
			"default:\n  url: redis://me@host:1/0?ttl=1s\n  password: '" + literal + "'",
		} {
			want := &driver.URL{Scheme: "redis", User: "me", Password: password, Hosts: []string{"host:1"}, Path: "/0", Query: map[string]string{"ttl": "1s"}, Members: []string{}}
			if got, err := defaultURL(text); !reflect.DeepEqual(got, want) {
				rt.Fatalf("%q: got %+v, %v", text, got, err)
			}
		}
	})
}

func TestVariablesAreEscapedOnlyInLoginsAndParameters(t *testing.T) {
	t.Setenv("WHOLE", "redis://:a%2Fb@host?ttl=1s")
	t.Setenv("HOSTS", "a:1,b:2")
	t.Setenv("TEXT", "a&b c")
	for template, want := range map[string]string{
		"${WHOLE}":                      "redis://:a%2Fb@host?ttl=1s",
		"etcd://${HOSTS}?owner=${TEXT}": "etcd://a:1,b:2?owner=a%26b%20c",
		"fallback://?overlap=allow ${WHOLE} etcd://${TEXT}:$x@${HOSTS}": "fallback://?overlap=allow redis://:a%2Fb@host?ttl=1s etcd://a%26b%20c:$x@a:1,b:2",
	} {
		c, err := config.Parse([]byte("default: " + template))
		check(t, err)
		if got := c.Routes[0].URL; got != want {
			t.Errorf("%s: got %s, want %s", template, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("default: &a {url: 'x://', password: p, require: *a}\nroutes: [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := config.Parse([]byte(text)); err != nil && !errors.Is(err, interlock.ErrConfig) {
			t.Fatal(err)
		}
	})
}
