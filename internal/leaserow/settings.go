package leaserow

import (
	"errors"
	"fmt"

	"github.com/interlock-go/interlock/driver"
)

// Findings collects the review of a server's settings.
type Findings []driver.Finding

// Check adds a finding, which is Fine unless bad.
func (f *Findings) Check(setting, value string, bad bool, verdict driver.Verdict, advice string) {
	if !bad {
		verdict, advice = driver.Fine, ""
	}
	*f = append(*f, driver.Finding{Setting: setting, Value: value, Verdict: verdict, Advice: advice})
}

// Refusal returns ErrUnsupported, with the reasons, if any finding is Unsafe.
func (f Findings) Refusal() error {
	var reasons []error
	for _, finding := range f {
		if finding.Verdict == driver.Unsafe {
			reasons = append(reasons, fmt.Errorf("%w: %s is %s: %s", driver.ErrUnsupported, finding.Setting, finding.Value, finding.Advice))
		}
	}
	return errors.Join(reasons...)
}

// UnsafeUnless returns the verdict on a danger that the user may have accepted.
func UnsafeUnless(accepted bool) driver.Verdict {
	if accepted {
		return driver.Risky
	}
	return driver.Unsafe
}
