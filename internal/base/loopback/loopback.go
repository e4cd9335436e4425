// Package loopback finds addresses for a cluster that runs on one machine.
//
// It guarantees that the ports were free a moment ago, and that they lie below
// those which the kernel hands out by itself.
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

const (
	firstPort = 20000
	lastPort  = 32000
	// A voter uses its port and the next two.
	nodePorts = 3
	maxTries  = 100
)

// Nodes returns cluster addresses for n nodes.
func Nodes(n int) ([]string, error) {
	for range maxTries {
		if addresses, ok := freeRun(firstPort+rand.IntN(lastPort-firstPort), n); ok {
			return addresses, nil
		}
	}
	return nil, errors.New("no run of free ports was found on loopback")
}

// freeRun returns the addresses of n nodes if all their ports, from first on, are free.
func freeRun(first, n int) (addresses []string, ok bool) {
	for i := range n * nodePorts {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+i))
		if err != nil {
			return nil, false
		}
		l.Close()
		if i%nodePorts == 0 {
			addresses = append(addresses, l.Addr().String())
		}
	}
	return addresses, true
}
