package redis_test

import (
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

const ttl = 2 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(childURLs) == "" {
		logging.Disable() // the clients that tests bring are talkative
	}
	goleak.VerifyTestMain(m)
}
