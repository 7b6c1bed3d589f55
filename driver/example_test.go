package driver_test

import (
	"fmt"
	"log"
	"time"

	"github.com/interlock-go/interlock/driver"
)

func ExampleParseURL() {
	u, err := driver.ParseURL("mystore://app@db1,db2:7001/locks?ttl=30s")
	if err != nil {
		log.Fatal(err)
	}
	network, err := u.Network(&driver.Params{}, 7000)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(network.User, network.Addrs, u.Path, u.Query["ttl"])
	// Output: app [db1:7000 db2:7001] /locks 30s
}

// An Opener reads each parameter that it knows, and Err reports any other.
func ExampleParams() {
	var params driver.Params
	params.Set("poll", "5ms")
	params.Set("shrads", "4")

	fmt.Println(params.Duration("poll", time.Second), params.Int("shards", 1))
	fmt.Println(params.Err())
	// Output:
	// 5ms 1
	// invalid configuration: unknown parameter "shrads"; this backend takes poll, shards
}
