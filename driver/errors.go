package driver

import (
	"crypto/tls"
	"errors"
	"net"
)

// Errors that a driver wraps around the store's reason. Package interlock
// exports the same values.
var (
	ErrUnavailable = errors.New("store unavailable")
	ErrDenied      = errors.New("access denied")
	ErrUnsupported = errors.New("not supported")
)

// ErrConfig marks a URL, parameter or option that is wrong in itself.
var ErrConfig = errors.New("invalid configuration")

// Permanent marks err as one that the engine hands to the caller at once,
// instead of riding it out. ErrDenied, ErrUnsupported and ErrConfig need no mark.
func Permanent(err error) error { return permanentError{err} }

// IsPermanent reports whether retrying after err is pointless.
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanentError](err)
	return marked || errors.Is(err, ErrDenied) || errors.Is(err, ErrUnsupported) || errors.Is(err, ErrConfig)
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// CertificateRefused reports whether err is either side of a TLS connection
// rejecting the other, which a driver reports as ErrDenied.
func CertificateRefused(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && alert.Op == "remote error"
}
