package keeper

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

// pingsPerTimeout is how often a keeper is asked for a sign of life before it is given up.
const pingsPerTimeout = 5

// errUnsent means that a request has not reached the keeper, since that had gone.
var errUnsent = errors.New("the keeper has gone")

// A link is the host's connection to one keeper.
type link struct {
	conn   *conn
	keeper process.ID
	// outdated says that the keeper is of another build.
	outdated bool
	timeout  time.Duration
	silence  *lag.Timer // hangs up on a keeper that has not answered for timeout
	log      *zap.Logger
	// broken is closed when the connection has ended. done follows once a keeper that does not
	// stay is gone, with all its trees.
	broken, done chan struct{}

	mu      sync.Mutex
	parting parting
	lastID  uint64
	calls   map[uint64]chan reply
	// roots lets the host find more of a lost keeper's processes than their labels do.
	roots map[string][]process.ID
	// durable has the markers of the durable trees that the keeper may hold.
	durable map[string]bool
}

func (c *Client) newLink(conn *conn, keeper process.ID) *link {
	l := &link{
		conn:    conn,
		keeper:  keeper,
		timeout: c.options.Timeout,
		log:     c.options.Logger,
		broken:  make(chan struct{}),
		done:    make(chan struct{}),
		calls:   map[uint64]chan reply{},
		roots:   map[string][]process.ID{},
		durable: map[string]bool{},
	}
	l.silence = lag.AfterFunc(l.timeout, l.hangUp)
	c.links.Go(l.run)
	return l
}

// run reads replies until the keeper goes or falls silent, and then cleans up after it.
func (l *link) run() {
	defer close(l.done)
	var err error
	for err == nil {
		var r reply
		if err = l.conn.receive(&r); err == nil {
			l.silence.Reset(l.timeout)
			l.deliver(r)
		}
	}
	l.silence.Stop()
	l.conn.close()
	close(l.broken)

	l.cleanUp()
}

// cleanUp returns when a keeper that does not stay is gone, with all its trees.
func (l *link) cleanUp() {
	l.mu.Lock()
	parting := l.parting
	roots := slices.Concat(slices.Collect(maps.Values(l.roots))...)
	l.mu.Unlock()
	if parting == keeperStays {
		return
	}
	ctx, cancel := lag.WithTimeout(context.Background(), l.timeout, nil)
	defer cancel()
	if parting == keeperLost || l.keeper.Wait(ctx) != nil {
		l.log.Warn("the keeper has died or does not answer; ending its commands", zap.Int("pid", l.keeper.PID))
		l.keeper.Kill()
	}
	_ = process.ReapOrphans(context.Background(), l.keeper, roots) // It fails only with its context.
}

// ping makes the keeper answer, until the link ends.
func (l *link) ping() {
	tick := time.NewTicker(l.timeout / pingsPerTimeout)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_, _ = l.call(context.Background(), request{Op: opPing}) // run notices if there is no answer.
		case <-l.broken:
			return
		}
	}
}

func (l *link) deliver(r reply) {
	if r.Log != nil {
		relog(l.log, r.Log)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parting = cmp.Or(r.Parting, l.parting)
	if answer := l.calls[r.ID]; answer != nil {
		answer <- r
		delete(l.calls, r.ID)
	}
}

func (l *link) hangUp() { l.conn.socket.Close() }

func (l *link) isBroken() bool {
	select {
	case <-l.broken:
		return true
	default:
		return false
	}
}

// send waits for no reply.
func (l *link) send(r request, files ...*os.File) error {
	r.Files = len(files)
	for {
		err := l.conn.send(r, files...)
		switch {
		case err == nil, errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EBADF):
			return err
		case errors.Is(err, syscall.ETOOMANYREFS) && !l.isBroken():
			time.Sleep(time.Millisecond) // Too many descriptors are on their way.
		default:
			// The keeper's last reply may still be unread, and says whether it is lost.
			_ = l.conn.socket.CloseWrite()
			<-l.broken
			return errUnsent
		}
	}
}

// A call is a request that has been sent.
type call struct {
	link   *link
	id     uint64
	answer chan reply
}

func (l *link) post(r request, files ...*os.File) (*call, error) {
	l.mu.Lock()
	l.lastID++
	c := &call{link: l, id: l.lastID, answer: make(chan reply, 1)}
	l.calls[c.id] = c.answer
	l.mu.Unlock()
	r.ID = c.id
	if err := l.send(r, files...); err != nil {
		c.forget()
		return nil, err
	}
	return c, nil
}

func (c *call) forget() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	delete(c.link.calls, c.id)
}

// await returns ErrLost only once the keeper's trees are gone.
func (c *call) await(ctx context.Context) (r reply, err error) {
	select {
	case r = <-c.answer:
	case <-ctx.Done():
		c.forget()
		return reply{}, ctx.Err()
	case <-c.link.done:
		if len(c.answer) == 0 {
			return reply{}, c.link.ending()
		}
		r = <-c.answer
	}
	if r.Failure != nil {
		return r, r.Failure
	}
	return r, nil
}

func (l *link) call(ctx context.Context, r request, files ...*os.File) (reply, error) {
	c, err := l.post(r, files...)
	if errors.Is(err, errUnsent) {
		c = &call{link: l} // No answer comes, so it waits for the end of the link.
	} else if err != nil {
		return reply{}, err
	}
	return c.await(ctx)
}

// ending returns what has become of the trees of a link that is done.
func (l *link) ending() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.parting == keeperStays {
		return exec.ErrDetached
	}
	return exec.ErrLost
}

// track notes a root that has been started or attached to.
func (l *link) track(marker string, root process.ID, durable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if root.PID > 0 {
		l.roots[marker] = append(l.roots[marker], root)
	}
	if durable {
		l.durable[marker] = true
	}
}

// untrack notes that a tree is gone, and whether its marker is released too.
func (l *link) untrack(released bool, markers ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, marker := range markers {
		delete(l.roots, marker)
		if released {
			delete(l.durable, marker)
		}
	}
}

func (l *link) mayHold(marker string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable[marker]
}
