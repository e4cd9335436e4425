package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/relay/wire"
)

const (
	// commandTimeout ends a command before the relay gives up on it.
	commandTimeout = wire.CommandTimeout - 5*time.Second
	// maxError bounds the text of an error, in characters.
	maxError = 1000
)

// A handler runs a command, and returns its result as JSON. The text of its error goes to the viewer.
type handler func(u *uplink, ctx context.Context, c *command) (json.RawMessage, error)

var handlers = map[string]handler{
	wire.SendMessage:       withoutResult((*uplink).sendMessage),
	wire.SendCommand:       withoutResult((*uplink).sendCommand),
	wire.PermissionRespond: withoutResult((*uplink).respondToPermission),
	wire.QuestionReply:     withoutResult((*uplink).replyToQuestion),
	wire.QuestionReject:    withoutResult((*uplink).rejectQuestion),
	wire.Interrupt:         withoutResult((*uplink).interrupt),
	wire.ExitCLI:           withoutResult((*uplink).exit),
	wire.CreateSession:     withResult((*uplink).createSession),
	wire.ListCommands:      withResult((*uplink).listCommands),
	wire.ListModels:        withResult((*uplink).listModels),
}

func withResult[T any](run func(*uplink, context.Context, *command) (T, error)) handler {
	return func(u *uplink, ctx context.Context, c *command) (json.RawMessage, error) {
		result, err := run(u, ctx, c)
		if err != nil {
			return nil, err
		}
		return wire.JSON(result), nil
	}
}

// withoutResult returns a handler whose result is an empty object.
func withoutResult(run func(*uplink, context.Context, *command) error) handler {
	return func(u *uplink, ctx context.Context, c *command) (json.RawMessage, error) {
		if err := run(u, ctx, c); err != nil {
			return nil, err
		}
		return json.RawMessage("{}"), nil
	}
}

// command is a viewer's command that is running.
type command struct {
	wire.Frame
	// previous is closed when the command before this one in its lane has finished.
	// It is nil if there is none.
	previous <-chan struct{}
	// endsUplink makes the uplink stop once the response is sent.
	endsUplink bool
}

// awaitPrevious waits for the earlier commands in c's lane. Their deadlines limit the wait.
func (c *command) awaitPrevious() {
	if c.previous != nil {
		<-c.previous
	}
}

// commands tracks the running commands. They run concurrently, but those that start or
// stop a session's work must take effect in the order in which they arrived. So each
// session has a lane, in which a command waits for the one before it.
type commands struct {
	mu      sync.Mutex
	running int
	// lanes holds, by session, the channel that the lane's latest command closes when it finishes.
	lanes map[string]chan struct{}
}

// begin adds c to its lane, unless too many commands are running. The caller must call finish.
func (all *commands) begin(c *command) (finish func(), ok bool) {
	lane := laneOf(c.Frame)
	finished := make(chan struct{})
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.running == wire.MaxPendingCommands {
		return nil, false
	}
	all.running++
	if lane != "" {
		if all.lanes == nil {
			all.lanes = map[string]chan struct{}{}
		}
		c.previous = all.lanes[lane]
		all.lanes[lane] = finished
	}
	return func() {
		c.awaitPrevious() // A command that failed early must not let the next overtake those before it.
		all.mu.Lock()
		defer all.mu.Unlock()
		all.running--
		if all.lanes[lane] == finished {
			delete(all.lanes, lane)
		}
		close(finished)
	}, true
}

// laneOf returns the session whose lane a command belongs in, or "" if its order does not matter.
func laneOf(f wire.Frame) string {
	switch f.Command {
	case wire.SendMessage:
		var target struct{ SessionID string }
		_ = json.Unmarshal(f.Data, &target) // Its handler refuses bad data.
		return target.SessionID
	case wire.SendCommand, wire.Interrupt, wire.ExitCLI:
		return f.SessionID
	}
	return ""
}

func (u *uplink) dispatch(ctx context.Context, f wire.Frame) {
	c := &command{Frame: f}
	handle := handlers[f.Command]
	if handle == nil {
		u.respond(c, nil, errors.New(wire.UnknownCommand+f.Command))
		return
	}
	finish, ok := u.commands.begin(c)
	if !ok {
		u.respond(c, nil, errors.New("too many commands are under way"))
		return
	}
	u.work.Go(func() {
		defer finish()
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		result, err := handle(u, ctx, c)
		u.respond(c, result, err)
		if c.endsUplink {
			u.end()
		}
	})
}

func (u *uplink) respond(c *command, result json.RawMessage, err error) {
	f := wire.Frame{Type: wire.TypeResponse, ID: c.ID}
	if err != nil {
		f.Error = wire.JSON(wire.Clip(err.Error(), maxError))
	} else {
		f.Result = result
	}
	fits := u.link.send(f)
	if !fits {
		u.respond(c, nil, errors.New("the result is too large"))
	}
}

// failure logs the cause of a failed command, and returns an error with the exact wording that
// the protocol requires.
func (u *uplink) failure(wording string, cause error) error {
	u.Logger.Warn("a viewer's command failed: "+wording, zap.Error(cause))
	return errors.New(wording)
}
