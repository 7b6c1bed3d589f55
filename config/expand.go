package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var (
	// A lone $ is not special, as it is to os.Expand: passwords have them.
	variable = regexp.MustCompile(`\$\$\{|\$\{(?:(\w+)\})?`)

	// What surrounds a variable in a URL's login, and precedes one in a parameter's value.
	beforeLogin = regexp.MustCompile(`://[^\s/?]*$`)
	afterLogin  = regexp.MustCompile(`^[^\s/?]*@`)
	beforeValue = regexp.MustCompile(`\?\S*=[^\s&]*$`)
)

// maxValue bounds the work of expand, which looks at the text around each variable.
const maxValue = 8 << 10

// expand replaces each ${NAME} by that environment variable, and $${ by ${. In a
// URL's login or parameters it escapes the value, so that any secret works as it is.
func expand(text string, isURL bool) (string, error) {
	if len(text) > maxValue {
		return "", fmt.Errorf("it has %d bytes; the most is %d", len(text), maxValue)
	}
	var result strings.Builder
	done := 0
	for _, match := range variable.FindAllStringSubmatchIndex(text, -1) {
		before, after := text[:match[0]], text[match[1]:]
		result.WriteString(before[done:])
		done = match[1]
		if strings.HasPrefix(text[match[0]:], "$$") {
			result.WriteString("${")
			continue
		} else if match[2] < 0 {
			return "", errors.New("write a variable as ${NAME}, and a literal ${ as $${")
		}
		name := text[match[2]:match[3]]
		value := os.Getenv(name)
		if value == "" {
			return "", fmt.Errorf("the environment variable %s is empty or not set", name)
		}
		if isURL && (beforeLogin.MatchString(before) && afterLogin.MatchString(after) || beforeValue.MatchString(before)) {
			value = escape(value)
		}
		result.WriteString(value)
	}
	return result.String() + text[done:], nil
}

// escape makes text safe in any part of a URL.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

var schemeAndLogin = regexp.MustCompile(`^\s*([^:]*://)(?:[^/?]*@)?`)

// withLogin replaces the login of a well-formed URL.
func withLogin(address, user, password string) string {
	match := schemeAndLogin.FindStringSubmatch(address)
	return match[1] + escape(user) + ":" + escape(password) + "@" + address[len(match[0]):]
}
