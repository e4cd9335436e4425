package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/base/loopback"
)

// Voters is the size of the smallest cluster. Any further nodes are workers.
const Voters = 3

// node holds the cluster settings of one process.
type node struct{ addr, peers, secret string }

// Cluster is Troupe's nodes, which share a password.
type Cluster []*Process

// StartCluster returns once n nodes have printed their addresses.
func StartCluster(ctx context.Context, s Spec, n int) (Cluster, error) {
	addresses, err := loopback.Nodes(n)
	if err != nil {
		return nil, err
	}
	secret := rand.Text()
	peers := strings.Join(addresses[:Voters], ",")
	c := make(Cluster, n)
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i, addr := range addresses {
		s := s
		s.Dir = filepath.Join(s.Dir, fmt.Sprint("node", i))
		s.node = node{addr: addr, peers: peers, secret: secret}
		wg.Go(func() { c[i], errs[i] = Start(ctx, s) })
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// URLs returns each node's URL.
func (c Cluster) URLs() (urls []string) {
	for _, p := range c {
		urls = append(urls, p.URL)
	}
	return urls
}

// Usage is the sum over the nodes.
func (c Cluster) Usage() (sum Usage, ok bool) {
	for _, p := range c {
		u, ok := p.Usage()
		if !ok {
			return sum, false
		}
		sum = Usage{sum.CPU + u.CPU, sum.Resident + u.Resident, sum.Peak + u.Peak}
	}
	return sum, true
}

// Died returns an error for each node that has exited.
func (c Cluster) Died() (err error) {
	for _, p := range c {
		err = errors.Join(err, p.Died())
	}
	return err
}

// Kill ends every node.
func (c Cluster) Kill() {
	for _, p := range c {
		if p != nil {
			p.Kill()
		}
	}
}

// Remove takes the node at a cluster address out of c, and leaves it running.
func (c *Cluster) Remove(address string) *Process {
	i := slices.IndexFunc(*c, func(p *Process) bool { return p.node.addr == address })
	p := (*c)[i]
	*c = slices.Delete(*c, i, i+1)
	return p
}
