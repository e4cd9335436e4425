package js

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/troupe/troupe/plugin"
)

const (
	// maxMessageBytes bounds one message of a script.
	maxMessageBytes = 64 << 20
	// maxCalls and maxCallBytes bound a script's calls that are not yet answered.
	maxCalls     = 4096
	maxCallBytes = 4 * maxMessageBytes
)

type object = map[string]any

// A message is a line of JSON, and the same in both directions. It is a call if
// it has a method, and otherwise cancels or answers the call with its id.
type message struct {
	ID     int64           `json:"id"`
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	Cancel bool            `json:"cancel,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *wireError      `json:"error,omitempty"`
}

// wireError is an error as it is sent between the host and a script.
type wireError struct {
	Type     string          `json:"type,omitempty"`
	Message  string          `json:"message"`
	Data     json.RawMessage `json:"data,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Place is the file and line at which a script threw it.
	Place string `json:"place,omitempty"`
}

func (t *wireError) Error() string { return t.Message }

func (t *wireError) Unwrap() error {
	return &plugin.Error{Type: t.Type, Message: t.Message, Data: t.Data, Metadata: t.Metadata}
}

// A conn carries calls both ways. Its reader never blocks, since a script that
// is writing reads nothing.
type conn struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	limits   Limits
	outgoing chan []byte

	mu          sync.Mutex
	handlers    map[string]handler
	lastID      int64
	waiting     map[int64]chan message
	serving     map[int64]context.CancelFunc
	servedBytes int
	lastOrdered chan struct{} // closed when the latest ordered call is done
}

func newConn(limits Limits) *conn {
	c := &conn{
		limits:      limits,
		outgoing:    make(chan []byte),
		lastOrdered: make(chan struct{}),
		waiting:     map[int64]chan message{},
		serving:     map[int64]context.CancelFunc{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	close(c.lastOrdered)
	return c
}

// end ends the connection, and so the process. Any cause but an unloading is a crash.
func (c *conn) end(cause error) {
	if cause != nil && !errors.Is(cause, errUnloaded) {
		cause = crash{cause}
	}
	c.cancel(cause)
}

// crash wraps [plugin.ErrCrashed], but has only its cause as its message.
type crash struct{ error }

func (c crash) Unwrap() []error { return []error{c.error, plugin.ErrCrashed} }

// call calls the script. If ctx ends first the script is told, and has the
// grace period to answer. A call with no answer is [plugin.ErrInDoubt].
func (c *conn) call(ctx context.Context, method string, params, result any) error {
	encoded, err := json.Marshal(params)
	if err != nil {
		return err
	}
	id, answer := c.expect()
	defer c.forget(id)
	if err := c.send(ctx, message{ID: id, Method: method, Params: encoded}); err != nil {
		go c.checkResponsive()
		return err
	}
	m, err := c.await(ctx, answer)
	if err != nil {
		grace, cancel := context.WithTimeout(c.ctx, c.limits.Grace)
		defer cancel()
		_ = c.send(grace, message{ID: id, Cancel: true}) // If that fails, so does the wait.
		var graceErr error
		m, graceErr = c.await(grace, answer)
		if graceErr != nil {
			go c.checkResponsive()
			return fmt.Errorf("%w: %w", plugin.ErrInDoubt, err)
		}
	}
	if m.Error != nil {
		return m.Error
	}
	if result != nil && m.Result != nil {
		if err := json.Unmarshal(m.Result, result); err != nil {
			return fmt.Errorf("the plugin gave a value of the wrong shape: %w", err)
		}
	}
	return nil
}

func (c *conn) expect() (id int64, answer chan message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = make(chan message, 1)
	return c.lastID, c.waiting[c.lastID]
}

func (c *conn) forget(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
}

func (c *conn) await(ctx context.Context, answer <-chan message) (message, error) {
	select {
	case m := <-answer:
		return m, nil
	case <-ctx.Done():
		return message{}, context.Cause(ctx)
	case <-c.ctx.Done():
		return message{}, context.Cause(c.ctx)
	}
}

// checkResponsive pings a script that has left a call unanswered. One that merely ignores
// cancellation answers the ping. One whose event loop is stuck does not, and is ended.
func (c *conn) checkResponsive() {
	stall := time.AfterFunc(c.limits.Stall, func() {
		c.end(fmt.Errorf("the plugin's process did not respond for %v", c.limits.Stall))
	})
	defer stall.Stop()
	id, answer := c.expect()
	defer c.forget(id)
	if err := c.send(c.ctx, message{ID: id, Method: "ping"}); err == nil {
		_, _ = c.await(c.ctx, answer) // Either outcome ends the check.
	}
}

func (c *conn) send(ctx context.Context, m message) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	select {
	case c.outgoing <- append(line, '\n'):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (c *conn) write(w io.Writer) {
	for {
		select {
		case line := <-c.outgoing:
			_, _ = w.Write(line) // It fails when the process has exited, which is reported with its code.
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *conn) read(r io.Reader) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessageBytes)
	lines.Split(wholeLines())
	for c.ctx.Err() == nil && lines.Scan() {
		var m message
		if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
			c.end(fmt.Errorf("the plugin's process sent what is not a message: %w", err))
			return
		}
		c.receive(m)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.end(fmt.Errorf("the plugin sent more than %d MiB at once", maxMessageBytes>>20))
	}
}

// wholeLines searches each byte once, however long its line, and drops the half
// line that a dying process leaves.
func wholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, _ bool) (int, []byte, error) {
		i := bytes.IndexByte(data[searched:], '\n')
		if i < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + i
		searched = 0
		return end + 1, data[:end], nil
	}
}

func (c *conn) receive(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case m.Cancel:
		if cancel := c.serving[m.ID]; cancel != nil {
			cancel()
		}
	case m.Method == "":
		if answer := c.waiting[m.ID]; answer != nil {
			delete(c.waiting, m.ID)
			answer <- m
		}
	case !c.canServe(m):
		c.end(fmt.Errorf("the plugin has more than %d calls, or %d MiB of calls, under way",
			maxCalls, maxCallBytes>>20))
	default:
		c.serve(m)
	}
}
