package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

const (
	// maxBoxes limits the boxes of a pool, and maxIdle those of them that have no command.
	maxBoxes = 1024
	maxIdle  = 32

	// idleLifetime is how long a box waits for another command.
	idleLifetime = 5 * time.Minute
	// idleCheck is how often an idle box is checked for whether its session has been deleted.
	idleCheck = 500 * time.Millisecond

	// maxAttempts is how many boxes one start tries.
	maxAttempts = 3
)

var (
	errClosed  = errors.New("the sandbox has been closed")
	errTooMany = fmt.Errorf("%d sandboxes have commands running, which is the limit", maxBoxes)
)

// boxes keeps one box for each policy, and the retired ones that still have commands.
type boxes struct {
	log *zap.Logger

	mu      sync.Mutex
	current map[string]*slot // by key
	all     map[*slot]bool
	mounts  *mounts.Watch // set by the first start
	closed  bool
	ending  sync.WaitGroup
}

// A slot is a box and its place in the pool.
type slot struct {
	key   string
	level policy.Level
	group string
	home  string
	git   []string
	open  func() (*client, error) // starts the box the first time

	users     int // starts under way, and processes that are not released
	idleSince time.Time
	expiry    *time.Timer
}

func newBoxes(log *zap.Logger) *boxes {
	return &boxes{
		log:     log,
		current: map[string]*slot{},
		all:     map[*slot]bool{},
	}
}

func (b *boxes) start(p policy.Policy, c Command) (process *Process, err error) {
	for range maxAttempts {
		process, err = b.startOnce(p, c)
		if !errors.Is(err, errNoAnswer) {
			break
		}
		b.log.Warn("replacing a sandbox", zap.Error(err))
	}
	return process, err
}

func (b *boxes) startOnce(p policy.Policy, c Command) (*Process, error) {
	s, err := b.acquire(p)
	if err != nil {
		return nil, err
	}
	box, err := s.open()
	if err != nil {
		b.release(s, true)
		return nil, fmt.Errorf("set up the sandbox (sandbox.level is %s): %w", p.Level, err)
	}
	process, err := box.start(c)
	if err != nil {
		b.release(s, errors.Is(err, errNoAnswer))
		return nil, err
	}
	reap := process.release
	process.release = sync.OnceFunc(func() {
		reap()
		b.release(s, false)
	})
	return process, nil
}

// keyOf is the same for the policies that may share a box.
func keyOf(p policy.Policy) (string, error) {
	p.Frozen = slices.DeleteFunc(slices.Clone(p.Frozen), func(path string) bool { return slices.Contains(p.Git, path) })
	p.Git, p.Unset, p.Set = nil, nil, nil
	key, err := json.Marshal([]any{p, writableFolders(p)})
	return string(key), err
}

// acquire returns the slot of p, which stays until it is released.
func (b *boxes) acquire(p policy.Policy) (*slot, error) {
	key, err := keyOf(p)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	if err := b.retireBehindMounts(); err != nil {
		return nil, err
	}
	s := b.current[key]
	if s != nil && s.users == 0 && !slices.Equal(s.git, p.Git) {
		b.end(s)
		s = nil
	}
	if s == nil {
		if len(b.all) >= maxBoxes {
			b.trim(0)
		}
		if len(b.all) >= maxBoxes {
			return nil, errTooMany
		}
		s = &slot{key: key, level: p.Level, group: p.Group, home: p.Home, git: p.Git}
		s.open = sync.OnceValues(func() (*client, error) { return b.open(p) })
		b.current[s.key] = s
		b.all[s] = true
	}
	s.users++
	return s, nil
}

// release gives a slot back. A retired one gets no new commands, and ends with its last.
func (b *boxes) release(s *slot, retire bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if retire && b.current[s.key] == s {
		delete(b.current, s.key)
	}
	s.users--
	if s.users > 0 {
		return
	}
	if b.current[s.key] != s {
		b.end(s)
		return
	}
	s.idleSince = time.Now()
	if s.expiry == nil {
		s.expiry = time.AfterFunc(idleCheck, func() { b.expire(s) })
	}
	s.expiry.Reset(idleCheck)
	b.trim(maxIdle)
}

// expire ends an idle box that has waited long enough, or whose home has gone with its session.
func (b *boxes) expire(s *slot) {
	deleted := s.home != "" && errors.Is(syscall.Access(s.home, syscall.F_OK), syscall.ENOENT)
	b.mu.Lock()
	defer b.mu.Unlock()
	left := idleLifetime - time.Since(s.idleSince)
	switch {
	case s.users > 0 || !b.all[s]:
	case deleted || left <= 0:
		b.end(s)
	case s.home == "":
		s.expiry.Reset(left)
	default:
		s.expiry.Reset(idleCheck)
	}
}

// trim ends the boxes that have been idle longest, until at most keep are idle.
func (b *boxes) trim(keep int) {
	var idle []*slot
	for s := range b.all {
		if s.users == 0 {
			idle = append(idle, s)
		}
	}
	slices.SortFunc(idle, func(x, y *slot) int { return x.idleSince.Compare(y.idleSince) })
	for _, s := range idle[:max(0, len(idle)-keep)] {
		b.end(s)
	}
}

// end takes a slot out of the pool, and stops its box in the background.
func (b *boxes) end(s *slot) {
	if !b.all[s] {
		return
	}
	delete(b.all, s)
	if b.current[s.key] == s {
		delete(b.current, s.key)
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
	b.ending.Go(func() {
		if box, err := s.open(); err == nil {
			box.stop()
		}
	})
}

// dial tries each of the group's boxes that has a command.
func (b *boxes) dial(ctx context.Context, group string, to netip.AddrPort) (net.Conn, error) {
	b.mu.Lock()
	slots := slices.DeleteFunc(slices.Collect(maps.Keys(b.all)), func(s *slot) bool { return s.group != group || s.users == 0 })
	b.mu.Unlock()
	for _, s := range slots {
		box, err := s.open()
		if err != nil || box.service.dial == nil {
			continue
		}
		if conn, err := box.service.dial(ctx, to); err == nil {
			return conn, nil
		}
	}
	return nil, syscall.ECONNREFUSED
}

func (b *boxes) close() {
	b.mu.Lock()
	b.closed = true
	for s := range b.all {
		b.end(s)
	}
	if b.mounts != nil {
		b.mounts.Close()
		b.mounts = nil
	}
	b.mu.Unlock()
	b.ending.Wait()
}

func (b *boxes) open(p policy.Policy) (*client, error) {
	// The probe picks the way, since else a bad path could move a session to the weaker one.
	way, err := Probe(p.Level)
	if err != nil {
		return nil, err
	}
	return open(way, p, b.log)
}
