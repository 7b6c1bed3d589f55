package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// The file is read from YAML's syntax tree. Decoding into structs would be
// shorter, but its errors quote values, and a value may be a password.

func parse(data []byte) (*Config, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	top, err := fields(root, "default", "routes")
	if err != nil {
		return nil, err
	}
	if top["default"] == nil {
		return nil, errorAt(root, "there is no default backend; add one, as in default: redis://host:6379")
	}
	fallback, err := parseDefault(top["default"])
	if err != nil {
		return nil, err
	}
	routes, err := parseRoutes(top["routes"])
	if err != nil {
		return nil, err
	}
	return &Config{Routes: append([]Route{fallback}, routes...)}, nil
}

// document returns the root of the file's only document.
func document(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%w: the file has more than %d bytes", interlock.ErrConfig, MaxSize)
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for decoder, found := yaml.NewDecoder(bytes.NewReader(data)), false; ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "anchor '"): // which it quotes
			return nil, fmt.Errorf("%w: a value starts with * but is no alias; put it in single quotes", interlock.ErrConfig)
		case err != nil && bytes.Contains(data, []byte("```")):
			return nil, fmt.Errorf("%w: %w; remove the lines with ```", interlock.ErrConfig, err)
		case err != nil:
			return nil, fmt.Errorf("%w: %w; use plain spaces, not tabs or no-break ones, and put a value with special characters in single quotes", interlock.ErrConfig, err)
		case isNull(doc.Content[0]):
		case found:
			return nil, errorAt(&doc, "a second document starts here; remove the ---")
		default:
			root, found = doc.Content[0], true
		}
	}
}

func parseDefault(n *yaml.Node) (Route, error) {
	if n.Kind == yaml.ScalarNode {
		return parseBackend(n, map[string]*yaml.Node{"url": n})
	}
	given, err := fields(n, "url", "password", "require")
	if err != nil {
		return Route{}, err
	}
	return parseBackend(n, given)
}

func parseRoutes(list *yaml.Node) (routes []Route, err error) {
	if list == nil || isNull(list) {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, errorAt(list, `routes is a list; start each with "- prefix:"`)
	}
	lines := map[string]int{}
	for _, n := range list.Content {
		given, err := fields(resolve(n), "prefix", "url", "password", "require")
		if err != nil {
			return nil, err
		}
		route, err := parseBackend(n, given)
		if err != nil {
			return nil, err
		}
		if route.Prefix, err = text(n, given, "prefix"); err != nil {
			return nil, err
		}
		if err := checkPrefix(given["prefix"], route.Prefix); err != nil {
			return nil, err
		}
		if line, repeated := lines[route.Prefix]; repeated {
			return nil, errorAt(n, "prefix %q has a route already, on line %d; keep one", route.Prefix, line)
		}
		lines[route.Prefix] = n.Line
		routes = append(routes, route)
	}
	return routes, nil
}

// checkPrefix refuses one that would match nothing, and so silently send its
// keys to the default.
func checkPrefix(n *yaml.Node, prefix string) error {
	pasted := func(r rune) bool { return !unicode.IsPrint(r) || unicode.In(r, unicode.Pi, unicode.Pf) }
	switch {
	case len(prefix) > driver.MaxKey:
		return errorAt(n, "the prefix has %d bytes; no key has more than %d", len(prefix), driver.MaxKey)
	case strings.HasSuffix(prefix, "*"):
		return errorAt(n, "prefix %q: a prefix is not a pattern; remove the *", prefix)
	case n.Style != yaml.DoubleQuotedStyle && strings.ContainsFunc(prefix, pasted):
		return errorAt(n, `prefix %+q has an invisible character or a curly quote; remove it, or put the prefix in "double quotes"`, prefix)
	}
	return nil
}

func parseBackend(n *yaml.Node, given map[string]*yaml.Node) (r Route, err error) {
	if r.URL, err = text(n, given, "url"); err != nil {
		return r, err
	}
	u, err := driver.ParseURL(r.URL)
	if err != nil {
		return r, fmt.Errorf("line %d: %w", given["url"].Line, err)
	}
	if given["password"] != nil {
		if u.Password != "" || len(u.Members) > 0 {
			return r, errorAt(given["password"], "password goes with one URL that has none; for several, write ${NAME} in each")
		}
		password, err := text(n, given, "password")
		if err != nil {
			return r, err
		}
		r.URL = withLogin(r.URL, u.User, password)
	}
	r.Require, err = parseTraits(given["require"])
	return r, err
}

// parseTraits reads a list, or words joined by commas as in a URL.
func parseTraits(n *yaml.Node) (traits []interlock.Trait, err error) {
	if n == nil || isNull(n) {
		return nil, nil
	}
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		for word := range strings.SplitSeq(resolve(item).Value, ",") {
			trait := interlock.Trait(strings.ToLower(strings.TrimSpace(word)))
			if !slices.Contains([]interlock.Trait{interlock.Fleet, interlock.Durable, interlock.Fair}, trait) {
				return nil, errorAt(item, "require: unknown guarantee%s; use fleet, durable or fair", quoteWord(string(trait)))
			}
			traits = append(traits, trait)
		}
	}
	return traits, nil
}

// fields returns the values of a mapping whose names must all be known.
func fields(n *yaml.Node, known ...string) (map[string]*yaml.Node, error) {
	if n.Kind != yaml.MappingNode {
		return nil, errorAt(n, "expected fields, each written name: value, among %s", strings.Join(known, ", "))
	}
	given := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch name := pair[0].Value; {
		case !slices.Contains(known, name):
			return nil, errorAt(pair[0], "unknown field%s; use %s", quoteWord(name), strings.Join(known, ", "))
		case given[name] != nil:
			return nil, errorAt(pair[0], "%s is given twice; keep one", name)
		default:
			given[name] = resolve(pair[1])
		}
	}
	return given, nil
}

// text returns a field of parent that must be there, with its variables filled in.
func text(parent *yaml.Node, given map[string]*yaml.Node, name string) (string, error) {
	n := given[name]
	switch {
	case n == nil:
		return "", errorAt(parent, "%s is missing", name)
	case n.Kind != yaml.ScalarNode || n.Value == "" || isNull(n) || n.Style&yaml.TaggedStyle != 0:
		return "", errorAt(n, "%s needs text; if it starts with a special character, put it in single quotes", name)
	}
	value, err := expand(n.Value, name == "url")
	if err != nil {
		return "", errorAt(n, "%s: %v", name, err)
	}
	return value, nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// quoteWord shows a misspelt word, but not what may be a misplaced URL.
func quoteWord(word string) string {
	if len(word) > 32 || strings.ContainsAny(word, ":/@=") {
		return ""
	}
	return fmt.Sprintf(" %q", word)
}

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w: %s", n.Line, interlock.ErrConfig, fmt.Sprintf(format, args...))
}
