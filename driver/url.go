package driver

import (
	"net/url"
	"regexp"
	"strings"
)

// A URL is a backend's address, decoded. Errors about one never quote a part
// that could be a password.
type URL struct {
	Scheme   string // lower case
	User     string
	Password string
	Hosts    []string // as typed, each with or without a port
	Path     string   // with its leading slash and no trailing one, or empty
	Query    map[string]string
	Members  []string // the URLs that follow a wrapper's
}

var (
	schemePrefix = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://`)
	memberStart  = regexp.MustCompile(`\s+[a-zA-Z][a-zA-Z0-9+.-]*://`)
	// Only these parameters hold text in which an @ is likely to be meant.
	freeTextParam = regexp.MustCompile(`^(owner|password_file|tls_ca|tls_cert|tls_key)=`)
)

// ParseURL reads scheme://user:password@host,host/path?name=value, and any
// further URLs after blanks. Package net/url cannot do it alone: it rejects
// lists of hosts, and its errors quote the password.
func ParseURL(text string) (*URL, error) {
	first, members := splitMembers(strings.TrimSpace(text))
	scheme := schemePrefix.FindStringSubmatch(first)
	if scheme == nil {
		return nil, configErrorf("a backend URL starts with a scheme, as in redis://host:6379 or file:///dir")
	}
	u := &URL{Scheme: strings.ToLower(scheme[1]), Members: members}
	rest, query, _ := strings.Cut(first[len(scheme[0]):], "?")
	authority, path, _ := strings.Cut(rest, "/")
	if authority != "" && strings.Contains(path, "@") || hasStrayAt(query) {
		return nil, configErrorf("the URL has an @ after its host; in a password write / as %%2F and ? as %%3F, elsewhere write @ as %%40, and put a blank between URLs")
	}
	if err := u.parseAuthority(authority); err != nil {
		return nil, err
	}
	var err error
	if u.Path, err = unescape("path", strings.TrimRight("/"+path, "/")); err != nil {
		return nil, err
	}
	if err := u.parseQuery(query); err != nil {
		return nil, err
	}
	return u, nil
}

func splitMembers(text string) (first string, members []string) {
	var parts []string
	start := 0
	for _, match := range memberStart.FindAllStringIndex(text, -1) {
		parts = append(parts, strings.TrimSpace(text[start:match[0]]))
		start = match[0]
	}
	parts = append(parts, strings.TrimSpace(text[start:]))
	return parts[0], parts[1:]
}

// hasStrayAt detects a password cut short by an unescaped ?, or a second URL with
// no blank before it, whose pieces would otherwise be shown as a parameter.
func hasStrayAt(query string) bool {
	for pair := range strings.SplitSeq(query, "&") {
		if strings.Contains(pair, "@") && (!freeTextParam.MatchString(pair) || strings.Contains(pair, "://")) {
			return true
		}
	}
	return false
}

func (u *URL) parseAuthority(authority string) (err error) {
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		user, password, _ := strings.Cut(authority[:at], ":")
		if u.User, err = unescape("user", user); err != nil {
			return err
		}
		if u.Password, err = unescape("password", password); err != nil {
			return err
		}
		authority = authority[at+1:]
	}
	for host := range strings.SplitSeq(authority, ",") {
		if host = strings.TrimSpace(host); host != "" {
			u.Hosts = append(u.Hosts, host)
		}
	}
	return nil
}

func (u *URL) parseQuery(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil || strings.Contains(query, "?") {
		return configErrorf("the URL's parameters do not parse; join them with &, and write %% as %%25, ; as %%3B and ? as %%3F")
	}
	u.Query = make(map[string]string, len(values))
	for name, given := range values {
		name = strings.ToLower(strings.TrimSpace(name))
		if _, repeated := u.Query[name]; repeated || len(given) > 1 {
			return configErrorf("parameter %q is given twice; keep one", name)
		}
		u.Query[name] = strings.TrimSpace(given[0])
	}
	return nil
}

func unescape(part, text string) (string, error) {
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return "", configErrorf("the URL's %s has a stray %%; write it as %%25", part)
	}
	return decoded, nil
}
