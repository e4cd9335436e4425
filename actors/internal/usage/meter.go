package usage

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const monthLayout = "2006-01"

// Disks knows the room that users' work takes. Package disk documents the methods.
type Disks interface {
	Latest(user string) (disk session.Disk, known bool)
	Measure(ctx context.Context, user string) (session.Disk, error)
}

// Options are the dependencies of a [Meter]. Every field but DefaultDay is required.
type Options struct {
	Usage *store.Usage
	// DayBudget holds the host's budget for a day, and DefaultDay is that until one is set.
	DayBudget  *store.DayBudget
	DefaultDay session.Budget
	// Budgets returns a user's, from memory. The holder of the password is the user "".
	Budgets func(user string) (day, month session.Budget)
	Disks   Disks
	// CatchUp is that of [port.Index], and Nodes counts the nodes that are up.
	CatchUp func() error
	Nodes   func() int
	// Sweep asks for a sweep soon, which wakes the sessions that a limit no longer pauses.
	Sweep func()
	Clock clock.Clock
}

// A Meter keeps the accounts of the host and of its users. It is safe for concurrent use.
type Meter struct {
	o         Options
	dayBudget atomic.Pointer[cachedBudget]
	// inUse is set once there is a book, so that a host without budgets takes no lock.
	inUse atomic.Bool

	mu sync.Mutex
	// books are those that were opened on the day that begins at today.
	books map[store.Whose]*book
	today session.Millis
	gates map[string]*gate
}

// New returns a host's meter. It reads nothing.
func New(o Options) *Meter { return &Meter{o: o, gates: map[string]*gate{}} }

// book sums up the tallies of a user's month, or of the host's day. It is read from the journal
// once, and then follows the commits of every node. The meter's lock guards all but reading.
type book struct {
	whose store.Whose
	// The book counts from start on. The tallies from recent on may still grow, so their
	// readings are kept, and those from today on count for the day.
	start, recent, today session.Millis
	readings             store.Tallies
	sums

	reading sync.Mutex
	read    bool
}

type sums struct{ day, month session.Spend }

func newBook(whose store.Whose, today session.Millis) *book {
	b := &book{whose: whose, start: today, today: today, readings: store.Tallies{}}
	date := today.Time().UTC()
	if !whose.Everyone {
		b.start = millis(date.AddDate(0, 0, 1-date.Day()))
	}
	b.recent = max(b.start, millis(date.AddDate(0, 0, -1)))
	return b
}

// plus returns s with what a reading has beyond the one that the book knows.
func (b *book) plus(s sums, key store.TallyKey, used lifecycle.Used) sums {
	known := b.readings[key]
	day := lifecycle.DayStart(key.Since)
	if !used.Exceeds(known) || day < b.start || day > b.today {
		return s
	}
	more := b.spend(used).Minus(b.spend(known))
	s.month = s.month.Plus(more)
	if day == b.today {
		s.day = s.day.Plus(more)
	}
	return s
}

// spend counts a user's unused calls as steps. Otherwise they could interrupt each reply just before its end.
func (b *book) spend(used lifecycle.Used) session.Spend {
	if !b.whose.Everyone {
		used.Steps += used.Unused
	}
	return used.Spend()
}

func (b *book) take(key store.TallyKey, used lifecycle.Used) {
	b.sums = b.plus(b.sums, key, used)
	if key.Since >= b.recent {
		b.readings.Take(key, used)
	}
}

// open returns today's book, which it reads if need be. The book follows commits from before
// that read begins, so it misses none.
func (m *Meter) open(ctx context.Context, whose store.Whose) (*book, error) {
	m.inUse.Store(true)
	m.mu.Lock()
	if today := lifecycle.DayStart(millis(m.o.Clock.Now())); m.books == nil || today != m.today {
		m.books = map[store.Whose]*book{}
		m.today = today
	}
	b := m.books[whose]
	if b == nil {
		b = newBook(whose, m.today)
		m.books[whose] = b
	}
	m.mu.Unlock()

	b.reading.Lock()
	defer b.reading.Unlock()
	if b.read {
		return b, nil
	}
	tallies, err := m.o.Usage.Read(ctx, whose, b.start)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, used := range tallies {
		b.take(key, used)
	}
	b.read = true
	return b, nil
}

// Keep saves the usage of a session that is about to be erased. It can be repeated.
func (m *Meter) Keep(state *lifecycle.State) error {
	return m.o.Usage.Keep(state, millis(m.o.Clock.Now()))
}

// Forget has the books read again. A node calls it when it may have missed commits.
func (m *Meter) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.books = nil
}

// Note takes the recent tallies of a session after a commit.
func (m *Meter) Note(user, id string, recent []lifecycle.Tally) {
	if !m.inUse.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, whose := range [...]store.Whose{{Everyone: true}, {User: user}} {
		b := m.books[whose]
		if b == nil {
			continue
		}
		before := b.month
		for _, t := range recent {
			if t.Since >= b.recent {
				b.take(store.KeyOf(user, id, t), t.Used)
			}
		}
		if g := m.gates[user]; g != nil && !whose.Everyone && b.month != before {
			g.journaled(id)
		}
	}
}

// NoteChange takes a commit of any of a cluster's nodes.
func (m *Meter) NoteChange(change port.Change) {
	switch {
	case store.IsBudgetStream(change.Stream):
		m.dayBudgetChanged()
	case m.inUse.Load() && change.Listing != nil && ids.Valid("ses", change.Stream):
		user, recent := store.ListedTallies(change.Listing)
		m.Note(user, change.Stream, recent)
	}
}

// sums returns those of a book. They include the tallies of a state, which may be nil, that
// are still on their way to the journal.
func (m *Meter) sums(ctx context.Context, whose store.Whose, state *lifecycle.State) (s sums, today time.Time, err error) {
	b, err := m.open(ctx, whose)
	if err != nil {
		return s, m.o.Clock.Now().UTC(), err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s = b.sums
	if state != nil {
		for _, t := range state.RecentTallies() {
			if t.Since >= b.recent {
				s = b.plus(s, store.KeyOf(state.Info.User, state.Info.ID, t), t.Used)
			}
		}
	}
	s.day.Cost = round(s.day.Cost)
	s.month.Cost = round(s.month.Cost)
	return s, b.today.Time().UTC(), nil
}

// Accounts returns a user's budgets, and what they have spent today and in this month on all nodes.
func (m *Meter) Accounts(ctx context.Context, user string) (day, month session.Account, err error) {
	if err := m.o.CatchUp(); err != nil {
		return day, month, err
	}
	return m.userAccounts(ctx, user, nil)
}

func (m *Meter) userAccounts(ctx context.Context, user string, state *lifecycle.State) (day, month session.Account, err error) {
	s, today, err := m.sums(ctx, store.Whose{User: user}, state)
	day = session.Account{User: identity.UserOf(user), Day: today.Format(time.DateOnly), Spent: s.day}
	month = session.Account{User: day.User, Month: today.Format(monthLayout), Spent: s.month}
	day.Budget, month.Budget = m.o.Budgets(user)
	return day, month, err
}

func (m *Meter) hasBudget(user string) bool {
	day, month := m.o.Budgets(user)
	return day != session.Budget{} || month != session.Budget{}
}

// budgets returns the accounts that limit a user's work. With an error it returns the one that cannot be read.
func (m *Meter) budgets(ctx context.Context, user string, state *lifecycle.State) (accounts []session.Account, err error) {
	if m.hasBudget(user) {
		day, month, err := m.userAccounts(ctx, user, state)
		if err != nil {
			return []session.Account{{User: day.User, Day: day.Day}}, err
		}
		// The month comes first, since the day's end is no way out if both are reached.
		accounts = append(accounts, month, day)
	}
	if !m.hasDayBudget() {
		return accounts, nil
	}
	host, err := m.hostAccount(ctx, state)
	if err != nil {
		return []session.Account{{Day: host.Day}}, err
	}
	return append(accounts, host), nil
}

// Standing is [lifecycle.Env.Standing]. It answers from memory, except for a day's first
// question about a budget. If the journal cannot be reached then, [Meter.Admit] waits for it.
func (m *Meter) Standing(state *lifecycle.State) lifecycle.Standing {
	return m.standing(state.Info.User, state, state.Paused())
}

func (m *Meter) standing(user string, state *lifecycle.State, paused *session.Paused) lifecycle.Standing {
	disk, known := m.o.Disks.Latest(user)
	if !known && paused != nil && paused.Limit == session.DiskLimit {
		return lifecycle.Standing{Barred: paused} // The first measurement ends with a sweep.
	}
	if disk.Full() {
		account := session.Account{User: identity.UserOf(user)}
		return lifecycle.Standing{Barred: &session.Paused{Limit: session.DiskLimit, Disk: disk, Account: account}}
	}
	accounts, err := m.budgets(context.Background(), user, state)
	switch {
	case errors.Is(err, persistence.ErrCorrupt):
		return lifecycle.Standing{Barred: &session.Paused{Limit: session.DamageLimit, Account: accounts[0]}}
	case err != nil:
		return lifecycle.Standing{}
	}
	return lifecycle.Standing{Accounts: accounts}
}

// Holds reports whether nothing has changed about a pause for a user's limit or the host's day.
func (m *Meter) Holds(p *session.Paused) bool {
	user := identity.Caller{User: p.User}.Owner()
	now := m.standing(user, nil, p)
	if barred := now.Barred; barred != nil {
		return barred.Limit == p.Limit && barred.Disk.Limit == p.Disk.Limit
	}
	if p.Limit == session.DamageLimit {
		return false
	}
	for _, a := range now.Accounts {
		// A user's pause for the host's day has no figures to compare.
		hidden := a.User == "" && p.Account == session.Account{Day: a.Day}
		binds := a.Reached() == p.Limit || (p.Unpriced.ID != "" && a.Budget.Cost > 0)
		a.Spent = p.Spent
		if hidden || a == p.Account {
			return binds
		}
	}
	return false
}

// Changed must be called when a user's limits may have changed.
func (m *Meter) Changed() {
	m.mu.Lock()
	for _, g := range m.gates {
		g.changed.Raise()
	}
	m.mu.Unlock()
	m.o.Sweep()
}
