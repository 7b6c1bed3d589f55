package testserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the range that the system gives to outgoing connections,
// so that none is taken while its server restarts. Each has a guard port, held
// until the program ends, that keeps other test programs from choosing it too.
const (
	firstPort = 10000
	portCount = 11000
)

var guards struct {
	sync.Mutex
	listeners []net.Listener
}

// FreeAddr reserves a loopback address for the life of the program.
func FreeAddr() (string, error) {
	guards.Lock()
	defer guards.Unlock()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		guard, err := net.Listen("tcp", loopback(port+portCount))
		if err != nil {
			continue
		}
		guards.listeners = append(guards.listeners, guard)
		if probe, err := net.Listen("tcp", loopback(port)); err == nil {
			return loopback(port), probe.Close()
		}
	}
	return "", errors.New("no free loopback port")
}

// Port returns the port of an address from FreeAddr.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
