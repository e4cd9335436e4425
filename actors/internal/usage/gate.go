package usage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/persistence"
)

const (
	// FreeCalls is how many of a user's model calls a node runs at once while their budget has
	// any room. A call seldom costs the most that it can, and a small budget must not make
	// each of them wait for the one before.
	FreeCalls = 4
	// maxUnjournaled is how long a call that has ended counts as under way, if its session
	// journals nothing of it.
	maxUnjournaled = 10 * time.Second
	// retryDelay is the pause after a budget could not be read.
	retryDelay = 250 * time.Millisecond
)

// gate lets the model calls of one user begin, in the order of their arrival. The meter's lock guards calls.
type gate struct {
	// first has a token while a call is first in line. Only that one waits for changed.
	first   chan struct{}
	changed await.Flag
	calls   []*call
}

// call is a model call whose cost is not in the journal yet.
type call struct {
	session string
	most    session.Spend
	// stopTimer is set once the call has ended.
	stopTimer func() bool
}

// Admit returns when a model call of a session may begin, or fails with [lifecycle.ErrNoBudget].
// most returns the most that the call can use. The caller must call done with what it has used.
func (m *Meter) Admit(ctx context.Context, info *session.Info, most func() session.Spend) (done func(session.Usage), err error) {
	if _, known := m.o.Disks.Latest(info.User); !known {
		// A disk that cannot be measured stops no work, and the log has the cause.
		if disk, _ := m.o.Disks.Measure(ctx, info.User); disk.Full() {
			return nil, lifecycle.ErrNoBudget
		}
	}
	budgeted := m.hasBudget(info.User)
	if !budgeted && !m.hasDayBudget() {
		return func(session.Usage) {}, nil
	}
	_ = m.o.CatchUp() // Without a quorum no other node spends, and this call's result waits for one.
	if !budgeted {
		_, err := m.awaitAccounts(ctx, info.User)
		return func(session.Usage) {}, err
	}

	g := m.gateOf(info.User)
	select {
	case g.first <- struct{}{}:
		defer func() { <-g.first }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c := &call{session: info.ID, most: most()}
	for {
		// The calls are read before the accounts. One that is journaled in between counts twice, and never not at all.
		underWay, count := m.underWay(g)
		accounts, err := m.awaitAccounts(ctx, info.User)
		if err != nil {
			return nil, err
		}
		if count < FreeCalls || m.haveRoom(accounts, underWay) {
			return m.begin(g, c), nil
		}
		select {
		case <-g.changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *Meter) gateOf(user string) *gate {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.gates[user]
	if g == nil {
		g = &gate{first: make(chan struct{}, 1), changed: await.NewFlag()}
		m.gates[user] = g
	}
	return g
}

// awaitAccounts returns the accounts that limit a user once they can be read, unless one is reached.
func (m *Meter) awaitAccounts(ctx context.Context, user string) ([]session.Account, error) {
	for {
		accounts, err := m.budgets(ctx, user, nil)
		reached := slices.ContainsFunc(accounts, func(a session.Account) bool { return a.Reached() != "" })
		if reached || errors.Is(err, persistence.ErrCorrupt) {
			return nil, lifecycle.ErrNoBudget
		}
		if err == nil {
			return accounts, nil
		}
		if err := clock.Sleep(ctx, m.o.Clock, retryDelay); err != nil {
			return nil, err
		}
	}
}

func (m *Meter) underWay(g *gate) (most session.Spend, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range g.calls {
		most = most.Plus(c.most)
	}
	return most, len(g.calls)
}

// haveRoom reports whether a user's accounts would have room if every node had as much under
// way as this one. So the nodes share what is left without a word between them.
func (m *Meter) haveRoom(accounts []session.Account, underWay session.Spend) bool {
	var everywhere session.Spend
	for range m.o.Nodes() {
		everywhere = everywhere.Plus(underWay)
	}
	return !slices.ContainsFunc(accounts, func(a session.Account) bool {
		a.Spent = a.Spent.Plus(everywhere)
		// Nobody knows how long a call will take, so a limit on time leaves only the free calls.
		return a.User != "" && (a.Reached() != "" || a.Budget.TimeMs > 0)
	})
}

func (m *Meter) begin(g *gate, c *call) (done func(session.Usage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g.calls = append(g.calls, c)
	remove := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		g.remove(func(other *call) bool { return other == c })
	}
	return func(used session.Usage) {
		if used == (session.Usage{}) {
			remove()
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		c.stopTimer = m.o.Clock.AfterFunc(maxUnjournaled, remove)
	}
}

// journaled drops a session's calls that have ended, since the books now have their cost.
func (g *gate) journaled(id string) {
	g.remove(func(c *call) bool { return c.session == id && c.stopTimer != nil })
}

func (g *gate) remove(matches func(*call) bool) {
	for _, c := range g.calls {
		if c.stopTimer != nil && matches(c) {
			c.stopTimer()
		}
	}
	g.calls = slices.DeleteFunc(g.calls, matches)
	g.changed.Raise()
}
