package mysql

import (
	"errors"
	"testing"

	"github.com/interlock-go/interlock/driver"
)

// These are the settings that a running server cannot be given.
func TestJudge(t *testing.T) {
	galera := map[string]string{"wsrep_on": "ON"}
	statements := map[string]string{"log_bin": "ON", "binlog_format": "STATEMENT"}
	for _, c := range []struct {
		params   params
		settings map[string]string
		want     error
	}{
		{params{}, galera, driver.ErrUnsupported},
		{params{allowUnsynced: true}, galera, driver.ErrUnsupported},
		{params{singleWriter: true}, galera, nil},
		{params{}, map[string]string{"innodb_read_only": "ON"}, driver.ErrUnsupported},
		{params{strategy: ForUpdate}, statements, driver.ErrUnsupported},
		{params{strategy: Optimistic}, statements, nil},
	} {
		if err := c.params.judge(c.settings).Refusal(); !errors.Is(err, c.want) {
			t.Errorf("%+v on %v: %v; want %v", c.params, c.settings, err, c.want)
		}
	}
}
