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
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

const (
	attemptsPerURL = 5
	firstPause     = 2 * time.Second
	longestPause   = 30 * time.Second
	// readPatience bounds each read of a recovery. With an external server it also
	// bounds all the reads for one turn.
	readPatience = 15 * time.Second
)

// Options describe an external server: one that someone else runs.
type Options struct {
	// URLs holds the URL of a server, or those of some nodes of one cluster.
	URLs     []string
	Password string
	// Attempts is how often in a row the client tries to recover, 2 s apart,
	// before its turns fail. The default is five for each URL, and any number while
	// a Troupe says that it is draining and for two minutes after.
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
	pause          time.Duration
	cluster        bool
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
	// unsettled holds the sessions that may be busy with work that has no turn
	// any more, each with the reason.
	unsettled map[string]error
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
	c.attempts, c.cluster = cmp.Or(o.Attempts, attemptsPerURL*len(o.URLs)), len(o.URLs) > 1
	c.awaitsRestarts = o.Attempts == 0
	return c, nil
}

func newClient(life context.Context, api *rest.Client, release func()) *Client {
	c := &Client{api: api, pause: firstPause, release: sync.OnceFunc(release), unsettled: map[string]error{}}
	c.life, c.end = context.WithCancelCause(life)
	return c
}

// Close ends the client's open turns with [ErrClosed], interrupts their sessions,
// and gives an owned server back. It waits for the interrupts' answers for up to
// 10 s, or until ctx ends. To leave a turn running, call [Turn.Detach] first.
func (c *Client) Close(ctx context.Context) error {
	sessions := map[string]bool{}
	c.mu.Lock()
	c.closing = true
	if f := c.feed; f != nil {
		for t := range f.turns {
			sessions[t.session] = sessions[t.session] || t.sent
		}
		f.fail(ErrClosed)
	}
	c.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, stopPatience, errNoAnswer)
	defer cancel()
	maps.DeleteFunc(sessions, func(_ string, sent bool) bool { return !sent })
	err := inParallel(slices.Collect(maps.Keys(sessions)), func(id string) error {
		if _, err := c.Interrupt(ctx, id, InterruptOptions{}); err != nil && (!notFound(err) || ctx.Err() != nil) {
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
		err = errors.New("the server is no Troupe or OpenCode: it gives no version and pid")
	}
	return info, err
}

func (c *Client) owned() bool { return c.attempts == 0 }

// bind makes ctx end with other too.
func bind(ctx, other context.Context) (context.Context, func()) {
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
	ctx, done := bind(ctx, c.life)
	defer done()
	return public(c.api.Do(ctx, r, reply))
}

// patience is the time to answer a request that waits for no work. An owned
// server has as long as it lives.
func (c *Client) patience() time.Duration {
	if c.owned() {
		return 0
	}
	return rest.Patience
}

// call makes a request that can safely go to a second node.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	return c.do(ctx, rest.Request{Method: method, Path: path, Body: body, Patience: c.patience()}, reply)
}

// A reader decodes the answer to a GET.
type reader func(ctx context.Context, path string, reply any) error

func (c *Client) read(ctx context.Context, path string, reply any) error {
	return c.call(ctx, http.MethodGet, path, nil, reply)
}

// reread is the reader of a recovery.
func (c *Client) reread(ctx context.Context, path string, reply any) error {
	return c.do(ctx, rest.Request{Method: http.MethodGet, Path: path, Patience: readPatience}, reply)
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
	return c.awaitsRestarts && c.api.Restarting()
}

// backOff waits before attempt n of a recovery, counted from 1, and reports
// whether that attempt is to be made.
func (c *Client) backOff(ctx context.Context, n int) bool {
	pause := c.pause
	if !c.mayAttempt(n) {
		return false
	}
	for ; c.owned() && n > 1 && pause < longestPause; n-- {
		pause = min(2*pause, longestPause)
	}
	return sleep(ctx, pause)
}

// sleep reports whether d has passed before the end of ctx.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// maxParallel bounds the sessions that are recovered or interrupted at once.
const maxParallel = 32

// inParallel calls f with every item, and returns the first error in their order.
func inParallel[T any](items []T, f func(T) error) error {
	var group sync.WaitGroup
	errs, slots := make([]error, len(items)), make(chan struct{}, maxParallel)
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
