package redisnode

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock-go/interlock/driver"
)

// A refusal is an error from a call that certainly changed nothing.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks err as coming from a call that changed nothing.
func Refusal(err error) error { return refusal{err} }

// Failure is the Result of a call that ended in err.
func Failure(err error) driver.Result {
	if _, refused := errors.AsType[refusal](err); refused {
		return driver.Result{Status: driver.Refused, Err: err}
	}
	return driver.Result{Status: driver.Failed, Err: err}
}

// The server gives these error codes before a script has written anything.
var refusalCodes = []string{
	"ASK", "BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "MOVED", "NOREPLICAS", "OOM", "READONLY", "TRYAGAIN",
}

// Within a script, a missing right has no error code of its own.
var scriptDenials = []string{"ACL failure in script", "The user executing the script"}

// go-redis unwraps a TLS alert down to a type that only its text identifies.
var badCertificate = regexp.MustCompile(`tls: .*certificate`)

// Explain sorts an error from go-redis into a denial, a refusal or an outage.
func Explain(err error) error {
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		return explainReply(reply)
	}
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && badCertificate.MatchString(err.Error()):
		return Refusal(fmt.Errorf("%w: %w; check tls_ca, tls_cert and tls_key", driver.ErrDenied, err))
	case op != nil && op.Op == "dial":
		return Refusal(err)
	default:
		return err
	}
}

func explainReply(reply error) error {
	text := reply.Error()
	code, detail, _ := strings.Cut(text, " ")
	switch {
	case code == "RESTARTED":
		micros, _ := strconv.ParseInt(detail, 10, 64) // acquire.lua wrote it
		return Refusal(fmt.Errorf("the server started recently and may have forgotten locks, so restart_wait keeps it from granting for another %v",
			(time.Duration(micros) * time.Microsecond).Round(time.Millisecond)))
	case code == "NOAUTH" || code == "WRONGPASS" || code == "NOPERM" || code == "DENIED" || strings.HasPrefix(detail, "AUTH "):
		return Refusal(fmt.Errorf("%w: %w", driver.ErrDenied, reply))
	case slices.ContainsFunc(scriptDenials, func(denial string) bool { return strings.Contains(text, denial) }):
		return fmt.Errorf("%w: %w", driver.ErrDenied, reply)
	case strings.HasPrefix(detail, "unknown command"):
		// The rest repeats the command's arguments, which may be a login.
		command, _, _ := strings.Cut(detail, ",")
		return Refusal(fmt.Errorf("%w: %s; the server has to allow it", driver.ErrUnsupported, command))
	case strings.HasPrefix(detail, "DB index") || strings.HasPrefix(detail, "SELECT is not allowed"):
		return Refusal(fmt.Errorf("%w: %s; use database 0", driver.ErrConfig, detail))
	case slices.Contains(refusalCodes, code):
		return Refusal(reply)
	default:
		return reply
	}
}
