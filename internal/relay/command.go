package relay

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/troupe/troupe/internal/relay/wire"
)

var (
	// catalogCommands only read, so their outcomes are not stored.
	catalogCommands = []string{wire.ListCommands, wire.ListModels}
	// newerCommands are those that an older host may not know.
	newerCommands   = []string{wire.ListCommands, wire.SendCommand, wire.CreateSession, wire.ExitCLI}
	allowedCommands = slices.Concat(newerCommands, []string{
		wire.SendMessage, wire.PermissionRespond, wire.QuestionReply, wire.QuestionReject, wire.Interrupt,
		wire.ListModels, wire.SuggestionAccept, wire.SuggestionDismiss,
	})
)

// An outcome is a command's response, without the id. It has either a result or an error.
type outcome struct{ result, failure json.RawMessage }

var (
	success         = outcome{result: json.RawMessage("{}")}
	hostFailed      = outcome{failure: wire.JSON(wire.Error{Source: "cli", Message: "Command failed"})}
	ownerChanged    = relayError(wire.SessionOwnerChanged, "Session owner changed")
	catalogTooLarge = relayError(wire.CatalogTooLarge, "The catalog is larger than 512 KiB")
)

func plainError(message string) outcome { return outcome{failure: wire.JSON(message)} }

func relayError(code, message string) outcome {
	return outcome{failure: wire.JSON(wire.Error{Source: "relay", Code: code, Message: message})}
}

func (v *viewer) respond(id string, o outcome) {
	v.send(wire.Frame{Type: wire.TypeResponse, ID: id, Result: o.result, Error: o.failure})
}

// A command is a viewer's command that waits for its host's response.
type command struct {
	// id is the one that the host sees. The relay makes it up, because two viewers may
	// choose the same id. viewerID is the one that the viewer chose.
	id       string
	viewerID string

	name       string
	sessionID  string
	mutationID string

	host   *host
	viewer *viewer
	expiry *time.Timer
}

// handleCommand forwards a viewer's command to a host, unless the relay can answer it itself.
func (h *hub) handleCommand(v *viewer, f *wire.Frame) {
	if slices.Contains(catalogCommands, f.Command) {
		f.MutationID = ""
	}
	if f.Data == nil {
		f.Data = json.RawMessage("{}") // Kilo's host drops a command without data.
	}
	c := &command{
		id:         uuid.NewString(),
		viewerID:   f.ID,
		name:       f.Command,
		sessionID:  f.SessionID,
		mutationID: f.MutationID,
		viewer:     v,
	}
	text := wire.JSON(wire.Frame{
		Type:       wire.TypeCommand,
		ID:         c.id,
		Command:    c.name,
		SessionID:  c.sessionID,
		MutationID: c.mutationID,
		Data:       f.Data,
	})
	if refusal, refused := h.checkCommand(f, len(text)); refused {
		v.respond(f.ID, refusal)
		return
	}
	if earlier, repeated := h.earlierOutcome(f.MutationID); repeated {
		v.respond(f.ID, earlier)
		return
	}
	c.host = h.pickHost(f)
	if refusal, refused := h.checkRoute(c, f.ConnectionID); refused {
		v.respond(f.ID, refusal)
		return
	}
	h.dispatch(c, text)
}

// dispatch sends a command's frame to its host, and starts the wait for the response.
func (h *hub) dispatch(c *command, text []byte) {
	if c.mutationID != "" {
		// Store a failure first. If the relay dies before the response, a viewer that
		// repeats the command gets this failure, and the host does not run it twice.
		if err := h.outcomes.Put(c.mutationID, nil, plainError(wire.Disconnected).failure); err != nil {
			h.logStoreError(err)
			c.viewer.end(closeStoreFailed)
			return
		}
	}
	h.pending[c.id] = c
	c.expiry = time.AfterFunc(wire.CommandTimeout, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.pending[c.id] == c {
			h.settle(c, relayError(wire.CommandExpired, "The host did not answer in time"))
		}
	})
	c.host.sendText(text)
}

// checkCommand refuses a command that no host may receive. size is that of the frame
// that the host would get.
func (h *hub) checkCommand(f *wire.Frame, size int) (refusal outcome, refused bool) {
	switch {
	case !slices.Contains(allowedCommands, f.Command):
		return relayError(wire.CommandNotAllowed, "The relay does not allow this command"), true
	case size > wire.MaxFrameBytes:
		return relayError(wire.InvalidCommand, "The command is too large"), true
	case f.Command == wire.ExitCLI && !isValidExit(f):
		return relayError(wire.InvalidCommand, "exit_cli takes a sessionId, and only protocolVersion 1 as data"), true
	case !h.mayRun(f):
		return relayError(wire.SessionAccessDenied, "You are not in that organization"), true
	}
	return outcome{}, false
}

// isValidExit reports whether an exit_cli names a session and has only the protocol's version as data.
func isValidExit(f *wire.Frame) bool {
	var fields map[string]float64
	if err := json.Unmarshal(f.Data, &fields); err != nil {
		return false
	}
	return f.SessionID != "" && len(fields) == 1 && fields["protocolVersion"] == wire.Version
}

// mayRun reports whether the user may access the sessions and the organization that a command names.
func (h *hub) mayRun(f *wire.Frame) bool {
	var data struct {
		SessionID string `json:"sessionID"`
		OrgID     string `json:"orgId"`
	}
	_ = json.Unmarshal(f.Data, &data) // The host refuses malformed data.
	if !h.mayAccess(f.SessionID) || !h.mayAccess(data.SessionID) {
		return false
	}
	if f.Command == wire.CreateSession && uuid.Validate(data.OrgID) == nil {
		return h.mayAccessOrg(data.OrgID)
	}
	return true
}

// earlierOutcome returns the answer to a mutation that was already sent to a host.
func (h *hub) earlierOutcome(mutationID string) (o outcome, repeated bool) {
	if mutationID == "" {
		return outcome{}, false
	}
	for _, c := range h.pending {
		if c.mutationID == mutationID {
			return relayError(wire.CommandAlreadyPending, "The command is already on its way"), true
		}
	}
	stored, ok := h.outcomes.Get(mutationID)
	return outcome{result: stored.Result, failure: stored.Error}, ok
}

// pickHost returns the host that a command names, or else its session's owner. A command
// that names neither goes to the oldest host. The result is nil if that host is not connected.
func (h *hub) pickHost(f *wire.Frame) *host {
	switch {
	case f.ConnectionID != "":
		return h.host(f.ConnectionID)
	case f.SessionID != "":
		return h.owners[f.SessionID]
	case len(h.hosts) > 0:
		return h.hosts[0]
	}
	return nil
}

// checkRoute refuses a command that cannot go to c.host now. connectionID is the host
// that the viewer asked for, if any.
func (h *hub) checkRoute(c *command, connectionID string) (refusal outcome, refused bool) {
	namesOwner := connectionID != "" && c.sessionID != ""
	isOwner := c.host != nil && h.owners[c.sessionID] == c.host
	switch {
	case namesOwner && !isOwner:
		return ownerChanged, true
	case c.host == nil:
		return plainError(wire.OwnerNotFound), true
	case slices.Contains(catalogCommands, c.name) && h.hasPendingDuplicate(c):
		return relayError(wire.CatalogRequestPending, "The catalog is already on its way"), true
	case len(h.pending) >= wire.MaxPendingCommands:
		return relayError(wire.PendingCommandLimit, "Too many commands await an answer"), true
	}
	return outcome{}, false
}

// hasPendingDuplicate reports whether c's viewer already waits for the same command.
func (h *hub) hasPendingDuplicate(c *command) bool {
	for _, other := range h.pending {
		sameTarget := other.host == c.host && other.sessionID == c.sessionID
		if sameTarget && other.viewer == c.viewer && other.name == c.name {
			return true
		}
	}
	return false
}

// outcome turns the host's response f into what the viewer gets.
func (c *command) outcome(f *wire.Frame) outcome {
	oversized := f.Type == typeOversized
	if slices.Contains(catalogCommands, c.name) && (oversized || len(f.Result) > wire.MaxCatalogBytes) {
		return catalogTooLarge
	}
	if oversized {
		return hostFailed
	}
	if f.Error == nil || bytes.Equal(f.Error, []byte("null")) {
		if f.Result == nil {
			return success
		}
		return outcome{result: f.Result}
	}
	var message string
	if err := json.Unmarshal(f.Error, &message); err != nil {
		return hostFailed // Only a string is passed on, so a host cannot pose as the relay.
	}
	if message == wire.UnknownCommand+c.name && slices.Contains(newerCommands, c.name) {
		return relayError(wire.UpgradeRequired, "The host is too old for "+c.name)
	}
	return outcome{failure: f.Error}
}

// settle ends a pending command. It stores the outcome before it tells the viewer.
func (h *hub) settle(c *command, o outcome) {
	delete(h.pending, c.id)
	c.expiry.Stop()
	if c.mutationID != "" {
		kept := o
		if len(o.result) > maxOutcomeBytes {
			kept = success
		} else if len(o.failure) > maxOutcomeBytes {
			kept = hostFailed
		}
		if err := h.outcomes.Put(c.mutationID, kept.result, kept.failure); err != nil {
			h.logStoreError(err)
		}
	}
	c.viewer.respond(c.viewerID, o)
}
