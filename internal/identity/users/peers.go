package users

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// The log can show that a node has missed no change, but not while it elects a leader, which
// takes seconds after the loss of a node. So the voters show it too, from memory:
//
//  1. A change is acknowledged once most voters have it in memory.
//  2. So a node has missed none if most voters have the same users as it has.
const (
	// votersHeadStart is how long the voters are asked before the log is too, which costs it writes.
	votersHeadStart = 100 * time.Millisecond
	// agreeTimeout is how long they are asked in all.
	agreeTimeout = 2 * time.Second
	// spreadTimeout is how long a change waits for all nodes, so that the next request finds it on any.
	spreadTimeout = time.Second
	// askInterval is the pause before a node that has not said yes is asked again.
	askInterval = 20 * time.Millisecond
)

// Peers are the registries of a cluster's other nodes.
type Peers interface {
	// Others returns the addresses of those that are up.
	Others() []string
	// Voters returns those of the other voters, up or not, and how many of them this node needs
	// for a majority. A cluster with no voters of its own has none, and needs one.
	Voters() (others []string, needed int)
	// Ask returns a node's [Registry.Answer], or false if there is none.
	Ask(ctx context.Context, address string, q Question) bool
}

// A Question asks whether a node has the users with a digest, or else a user's record in at least a version.
type Question struct {
	Digest  string `json:",omitempty"`
	User    string `json:",omitempty"`
	Version uint64 `json:",omitempty"`
}

// Connect gives a cluster's registry its peers. Without them it has only the log.
func (r *Registry) Connect(p Peers) {
	if r.options.CatchUp != nil {
		r.peers.Store(&p)
	}
}

// Answer answers another node.
func (r *Registry) Answer(q Question) bool {
	v, err := r.latest()
	switch {
	case err != nil:
		return false
	case q.Digest != "":
		return v.digest == q.Digest
	}
	e := v.byID[q.User]
	return e != nil && e.version >= q.Version
}

// catchUp returns once this node has published every change that was acknowledged before the call.
func (r *Registry) catchUp() error {
	peers := r.peers.Load()
	if peers == nil {
		return r.options.CatchUp()
	}
	ctx, cancel := context.WithTimeout(context.Background(), agreeTimeout)
	defer cancel()
	results := make(chan error, 2)
	go func() { results <- r.agree(ctx, *peers) }()
	viaLog := time.AfterFunc(votersHeadStart, func() { results <- r.options.CatchUp() })
	defer viaLog.Stop()
	if err := <-results; err == nil {
		return nil
	}
	return <-results
}

// agree returns once most voters have the same users as this node.
func (r *Registry) agree(ctx context.Context, peers Peers) error {
	voters, needed := peers.Voters()
	agrees := func(ctx context.Context, address string) bool {
		v, err := r.latest()
		return err == nil && peers.Ask(ctx, address, Question{Digest: v.digest})
	}
	if !askUntil(ctx, agreeTimeout, voters, needed, agrees) {
		return errNoSync
	}
	return nil
}

// spread has the nodes take in a write before it is acknowledged, this one first. The write
// stands even if they do not answer. By then the log has had the time to elect a leader and tell them.
func (r *Registry) spread(ctx context.Context, id string, version uint64) {
	ctx = context.WithoutCancel(ctx)
	_, _ = r.latest() // Run tries again.
	connected := r.peers.Load()
	if connected == nil {
		return
	}
	peers := *connected
	has := func(ctx context.Context, address string) bool {
		return peers.Ask(ctx, address, Question{User: id, Version: version})
	}
	others := peers.Others()
	askUntil(ctx, spreadTimeout, others, len(others), has)
	voters, needed := peers.Voters()
	askUntil(ctx, syncTimeout, voters, needed, has)
}

// askUntil keeps asking nodes side by side, and reports whether enough have said yes in time.
func askUntil(ctx context.Context, timeout time.Duration, addresses []string, enough int, ask func(context.Context, string) bool) bool {
	if len(addresses) < enough {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	yes := make(chan struct{}, len(addresses))
	for _, address := range addresses {
		go func() {
			for !ask(ctx, address) {
				if !await.Sleep(ctx, askInterval) {
					return
				}
			}
			yes <- struct{}{}
		}()
	}
	for range enough {
		select {
		case <-yes:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
