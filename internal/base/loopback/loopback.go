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
	firstPort, lastPort = 20000, 32000
	// A voter uses its port and the next two.
	nodePorts = 3
	maxTries  = 100
)

// Nodes returns cluster addresses for n nodes.
func Nodes(n int) ([]string, error) {
	for range maxTries {
		if addresses, ok := try(firstPort+rand.IntN(lastPort-firstPort), n); ok {
			return addresses, nil
		}
	}
	return nil, errors.New("no run of free ports was found on loopback")
}

func try(first, n int) (addresses []string, ok bool) {
	for i := range n * nodePorts {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+i))
		if err != nil {
			return nil, false
		}
		if l.Close(); i%nodePorts == 0 {
			addresses = append(addresses, l.Addr().String())
		}
	}
	return addresses, true
}
