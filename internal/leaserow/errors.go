package leaserow

import (
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

// SchemaError explains that the schema is missing and could not be made, because of cause.
func SchemaError(cause error, schema string) error {
	return fmt.Errorf("%w; Interlock's schema is missing, so have this applied:\n\n%s", cause, schema)
}

// ErrNoCreate is the cause for a client that was told to run no DDL.
var ErrNoCreate = fmt.Errorf("%w: create=false", driver.ErrConfig)

// DenyBadTLS makes ErrDenied of a certificate that either side has rejected.
func DenyBadTLS(err error) error {
	if driver.CertificateRefused(err) {
		return fmt.Errorf("%w: %w; check tls_ca, tls_cert and tls_key", driver.ErrDenied, err)
	}
	return err
}
