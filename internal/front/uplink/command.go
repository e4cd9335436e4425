package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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

// A handler carries out a command. Its error's text goes to the viewer.
type handler func(u *uplink, ctx context.Context, c *command) (result any, err error)

var handlers = map[string]handler{
	wire.SendMessage:       (*uplink).sendMessage,
	wire.SendCommand:       (*uplink).sendCommand,
	wire.PermissionRespond: (*uplink).respondToPermission,
	wire.QuestionReply:     (*uplink).replyToQuestion,
	wire.QuestionReject:    (*uplink).rejectQuestion,
	wire.Interrupt:         (*uplink).interrupt,
	wire.ExitCLI:           (*uplink).exit,
	wire.CreateSession:     (*uplink).createSession,
	wire.ListCommands:      (*uplink).listCommands,
	wire.ListModels:        (*uplink).listModels,
}

// done is the result of a command that has nothing to tell.
var done = struct{}{}

// command is one that is under way.
type command struct {
	wire.Frame
	// ahead, unless it is nil, is closed when the command before this one in its
	// lane is over.
	ahead <-chan struct{}
	// last ends the uplink after the response.
	last bool
}

// awaitTurn returns when the commands ahead are over, which their deadlines bound.
func (c *command) awaitTurn() {
	if c.ahead != nil {
		<-c.ahead
	}
}

// commands run side by side, but those that start or stop a session's work take
// effect in the order of their arrival: each session has a lane for them.
type commands struct {
	mu      sync.Mutex
	running int
	lanes   map[string]chan struct{}
}

// enter admits c, unless too many are under way.
func (all *commands) enter(c *command) (leave func(), ok bool) {
	lane, over := laneOf(c.Frame), make(chan struct{})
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
		c.ahead, all.lanes[lane] = all.lanes[lane], over
	}
	return func() {
		c.awaitTurn()
		all.mu.Lock()
		defer all.mu.Unlock()
		all.running--
		if all.lanes[lane] == over {
			delete(all.lanes, lane)
		}
		close(over)
	}, true
}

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
	c, handle := &command{Frame: f}, handlers[f.Command]
	if handle == nil {
		u.respond(c, nil, errors.New(wire.UnknownCommand+f.Command))
		return
	}
	leave, ok := u.commands.enter(c)
	if !ok {
		u.respond(c, nil, errors.New("too many commands are under way"))
		return
	}
	u.work.Go(func() {
		defer leave()
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		result, err := handle(u, ctx, c)
		u.respond(c, result, err)
		if c.last {
			u.end()
		}
	})
}

func (u *uplink) respond(c *command, result any, err error) {
	f := wire.Frame{Type: wire.TypeResponse, ID: c.ID}
	if err != nil {
		f.Error = wire.JSON(wire.Clip(err.Error(), maxError))
	} else {
		f.Result = wire.JSON(result)
	}
	if !u.link.send(f) {
		u.respond(c, nil, errors.New("the result is too large"))
	}
}

// failure returns an error whose wording the protocol fixes, and logs its cause.
func (u *uplink) failure(wording string, cause error) error {
	u.Logger.Warn("a viewer's command failed: "+wording, zap.Error(cause))
	return errors.New(wording)
}

// strict reads the data of a strict command, which may have the given keys beside
// the version, and reports whether it is sound.
func strict(data json.RawMessage, into any, keys ...string) bool {
	var bare wire.Bare
	return hasOnly(data, append(keys, "protocolVersion")...) &&
		json.Unmarshal(data, &bare) == nil && bare.ProtocolVersion == wire.Version && json.Unmarshal(data, into) == nil
}

// hasOnly reports whether data is an object with no null and no other key. The
// decoder alone would take a key in any case, and a null for an absence.
func hasOnly(data json.RawMessage, keys ...string) bool {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil {
		return false
	}
	for key, value := range members {
		if !slices.Contains(keys, key) || string(value) == "null" {
			return false
		}
	}
	return members != nil
}
