package conformance

import "context"

// CheckOne runs only the named case, and returns the zero Result if there is none.
func CheckOne(ctx context.Context, h Harness, name string) (result Result, err error) {
	_, err = runSuite(ctx, h, func(candidate string, run func() Result) {
		if candidate == name {
			result = run()
		}
	})
	return result, err
}
