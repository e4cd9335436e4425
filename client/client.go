package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

const (
	attemptsPerURL = 5
	firstDelay     = 2 * time.Second
	maxDelay       = 30 * time.Second
	// taskAttempts take two minutes. A task outlives its server, so the next one is worth the wait.
	taskAttempts = 60
	// readTimeout bounds each read of a recovery. With an external server it also
	// bounds all the reads for one turn.
	readTimeout = 15 * time.Second
)

// Options describe an external server: one that someone else runs.
type Options struct {
	// URLs holds the URL of a server, or those of some nodes of one cluster.
	URLs     []string
	Password string
	// Attempts is how often in a row the client tries to recover, 2 s apart,
	// before its turns fail. The default is five for each URL, and any number while
	// a Troupe says that it is draining and for two minutes after. Once the server has
	// answered about a task or a batch, the default is at least 60.
	Attempts int
	// Transport, if set, carries the requests.
	Transport http.RoundTripper
}

// Client calls a server. It is safe for concurrent use.
type Client struct {
	api *rest.Client
	// attempts is 0 for an owned server, with which there is no limit.
	attempts int
	// awaitsRestarts lifts the limit on attempts while a server restarts.
	awaitsRestarts bool
	// hasTasks is set once the server has answered about a task or a batch.
	hasTasks atomic.Bool
	// delay spaces the attempts of a recovery.
	delay   backoff.Policy
	cluster bool
	// life ends with the client or with its owned server, and its cause says which.
	life    context.Context
	end     context.CancelCauseFunc
	release func()
	feeds   sync.WaitGroup

	// mu guards the fields below and those of all feeds and turns. It is never
	// held over the network.
	mu      sync.Mutex
	closing bool
	feed    *feed
	// untracked holds the sessions that may be running work which no turn follows, each
	// with the reason.
	untracked map[string]error
}

// New returns a client of an external server. It does not connect yet.
func New(o Options) (*Client, error) {
	if o.Attempts < 0 {
		return nil, fmt.Errorf("the number of attempts is %d, which is below zero", o.Attempts)
	}
	api, err := rest.New(o.URLs, o.Password, o.Transport)
	if err != nil {
		return nil, err
	}
	c := newClient(context.Background(), api, func() {})
	c.attempts = cmp.Or(o.Attempts, attemptsPerURL*len(o.URLs))
	c.delay.Max = firstDelay // Only an owned server gets growing delays.
	c.cluster = len(o.URLs) > 1
	c.awaitsRestarts = o.Attempts == 0
	return c, nil
}

func newClient(life context.Context, api *rest.Client, release func()) *Client {
	c := &Client{
		api:       api,
		delay:     backoff.Policy{Min: firstDelay, Max: maxDelay},
		release:   sync.OnceFunc(release),
		untracked: map[string]error{},
	}
	c.life, c.end = context.WithCancelCause(life)
	return c
}

// Close ends the client's open turns with [ErrClosed], interrupts their sessions,
// and gives an owned server back. It waits for the interrupts' answers for up to
// 10 s, or until ctx ends. To leave a turn running, call [Turn.Detach] first.
func (c *Client) Close(ctx context.Context) error {
	interrupts := map[string]InterruptOptions{}
	c.mu.Lock()
	c.closing = true
	if f := c.feed; f != nil {
		for t := range f.turns {
			if t.sent {
				interrupts[t.session] = InterruptOptions{All: t.waitForSubagents || interrupts[t.session].All}
			}
		}
		f.fail(ErrClosed)
	}
	c.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, stopTimeout, errNoAnswer)
	defer cancel()
	err := inParallel(slices.Collect(maps.Keys(interrupts)), func(id string) error {
		_, err := c.Interrupt(ctx, id, interrupts[id])
		gone := notFound(err) && ctx.Err() == nil
		if err != nil && !gone {
			return fmt.Errorf("interrupt %s: %w", id, err)
		}
		return nil
	})
	c.end(ErrClosed)
	c.feeds.Wait()
	c.api.Close()
	c.release()
	return err
}

// Info describes the server, and so tests its URL and the password.
func (c *Client) Info(ctx context.Context) (ServerInfo, error) {
	var info ServerInfo
	err := c.call(ctx, http.MethodGet, "/api/info", nil, &info)
	if err == nil && (info.Version == "" || info.PID == 0) {
		err = errors.New("the server is not Troupe or OpenCode: it reports no version and pid")
	}
	return info, err
}

func (c *Client) owned() bool { return c.attempts == 0 }

// withCancelFrom returns a context that ends with ctx or with other, whichever is first.
func withCancelFrom(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if other.Err() != nil {
		cancel(context.Cause(other))
	}
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (c *Client) do(ctx context.Context, r rest.Request, reply any) error {
	ctx, done := withCancelFrom(ctx, c.life)
	defer done()
	return publicError(c.api.Do(ctx, r, reply))
}

// requestTimeout bounds a request that the server can answer at once. An owned server
// has no timeout: its requests end when its process does.
func (c *Client) requestTimeout() time.Duration {
	if c.owned() {
		return 0
	}
	return rest.DefaultTimeout
}

// call makes a request that can safely go to a second node.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	return c.do(ctx, rest.Request{Method: method, Path: path, Body: body, Timeout: c.requestTimeout()}, reply)
}

// A reader decodes the answer to a GET.
type reader func(ctx context.Context, path string, reply any) error

func (c *Client) read(ctx context.Context, path string, reply any) error {
	return c.call(ctx, http.MethodGet, path, nil, reply)
}

// readForRecovery is like read, with a short timeout for every kind of server.
func (c *Client) readForRecovery(ctx context.Context, path string, reply any) error {
	return c.do(ctx, rest.Request{Method: http.MethodGet, Path: path, Timeout: readTimeout}, reply)
}

// get returns the data of a reply that is wrapped in {data}.
func get[T any](ctx context.Context, read reader, path string) (T, error) {
	var reply protocol.Data[T]
	err := read(ctx, path, &reply)
	return reply.Data, err
}

// mayAttempt reports whether a recovery gets an attempt n, counted from 1.
func (c *Client) mayAttempt(n int) bool {
	if c.owned() || n <= c.attempts {
		return true
	}
	awaitsTasks := c.hasTasks.Load() && n <= taskAttempts
	return c.awaitsRestarts && (awaitsTasks || c.api.Restarting())
}

// backOff waits before attempt n of a recovery, counted from 1, and reports
// whether that attempt is to be made.
func (c *Client) backOff(ctx context.Context, n int) bool {
	if !c.mayAttempt(n) {
		return false
	}
	return c.delay.Sleep(ctx, n)
}

// maxParallel bounds the sessions that are recovered, checked or interrupted at once.
const maxParallel = 32

// inParallel calls f with every item, and returns the first error in their order.
func inParallel[T any](items []T, f func(T) error) error {
	var group sync.WaitGroup
	errs := make([]error, len(items))
	slots := make(chan struct{}, maxParallel)
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			errs[i] = f(item)
			<-slots
		})
	}
	group.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
