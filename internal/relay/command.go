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
	// catalogs change nothing, so their outcomes are not remembered.
	catalogs = []string{wire.ListCommands, wire.ListModels}
	// recent are the commands that an older host lacks.
	recent  = []string{wire.ListCommands, wire.SendCommand, wire.CreateSession, wire.ExitCLI}
	allowed = slices.Concat(recent, []string{
		wire.SendMessage, wire.PermissionRespond, wire.QuestionReply, wire.QuestionReject, wire.Interrupt,
		wire.ListModels, wire.SuggestionAccept, wire.SuggestionDismiss,
	})
)

// An outcome is a response without its id. It has a result or an error.
type outcome struct{ result, failure json.RawMessage }

var (
	success      = outcome{result: json.RawMessage("{}")}
	hostFailed   = outcome{failure: wire.JSON(wire.Error{Source: "cli", Message: "Command failed"})}
	ownerChanged = relayError(wire.SessionOwnerChanged, "Session owner changed")
	tooLarge     = relayError(wire.CatalogTooLarge, "The catalog is larger than 512 KiB")
)

func plainError(message string) outcome { return outcome{failure: wire.JSON(message)} }

func relayError(code, message string) outcome {
	return outcome{failure: wire.JSON(wire.Error{Source: "relay", Code: code, Message: message})}
}

func (v *viewer) respond(id string, o outcome) {
	v.send(wire.Frame{Type: wire.TypeResponse, ID: id, Result: o.result, Error: o.failure})
}

// A command awaits its host's response.
type command struct {
	id, name, sessionID, mutationID string

	host   *host
	viewer *viewer
	// viewerID is the id that the viewer chose. Those of two viewers may be equal.
	viewerID string
	expiry   *time.Timer
}

// command forwards a viewer's command, or answers it in the host's place.
func (h *hub) command(v *viewer, f *wire.Frame) {
	if slices.Contains(catalogs, f.Command) {
		f.MutationID = ""
	}
	if f.Data == nil {
		f.Data = json.RawMessage("{}") // Kilo's host drops a command that has none.
	}
	c := &command{id: uuid.NewString(), name: f.Command, sessionID: f.SessionID, mutationID: f.MutationID, viewer: v, viewerID: f.ID}
	text := wire.JSON(wire.Frame{
		Type: wire.TypeCommand, ID: c.id, Command: c.name, SessionID: c.sessionID, MutationID: c.mutationID, Data: f.Data,
	})
	answer, answered := h.screen(f, len(text))
	if !answered {
		answer, answered = h.route(c, f.ConnectionID)
	}
	if answered {
		v.respond(f.ID, answer)
		return
	}
	// If the relay dies before the response, this is what a repetition gets.
	if c.mutationID != "" && h.failed(h.outcomes.Put(c.mutationID, nil, plainError(wire.Disconnected).failure)) {
		v.end(endBroken)
		return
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

// screen answers a command that no host is to see, whichever are connected.
func (h *hub) screen(f *wire.Frame, size int) (outcome, bool) {
	var data struct {
		SessionID string `json:"sessionID"`
		OrgID     string `json:"orgId"`
	}
	_ = json.Unmarshal(f.Data, &data) // It is for the host to refuse malformed data.
	switch {
	case !slices.Contains(allowed, f.Command):
		return relayError(wire.CommandNotAllowed, "The relay does not allow this command"), true
	case size > wire.MaxFrameBytes:
		return relayError(wire.InvalidCommand, "The command is too large"), true
	case f.Command == wire.ExitCLI && (f.SessionID == "" || !isBare(f.Data)):
		return relayError(wire.InvalidCommand, "exit_cli takes a sessionId, and only protocolVersion 1 as data"), true
	case h.denied(f.SessionID) || h.denied(data.SessionID),
		f.Command == wire.CreateSession && uuid.Validate(data.OrgID) == nil && h.foreign(data.OrgID):
		return relayError(wire.SessionAccessDenied, "You are not in that organization"), true
	case f.MutationID == "":
		return outcome{}, false
	}
	for _, c := range h.pending {
		if c.mutationID == f.MutationID {
			return relayError(wire.CommandAlreadyPending, "The command is already on its way"), true
		}
	}
	stored, ok := h.outcomes.Get(f.MutationID)
	return outcome{stored.Result, stored.Error}, ok
}

func isBare(data json.RawMessage) bool {
	var fields map[string]float64
	return json.Unmarshal(data, &fields) == nil && len(fields) == 1 && fields["protocolVersion"] == wire.Version
}

// route picks a command's host, or else answers the command.
func (h *hub) route(c *command, connectionID string) (outcome, bool) {
	switch {
	case connectionID != "":
		c.host = h.host(connectionID)
		if c.sessionID != "" && (c.host == nil || h.owners[c.sessionID] != c.host) {
			return ownerChanged, true
		}
	case c.sessionID != "":
		c.host = h.owners[c.sessionID]
	case len(h.hosts) > 0:
		c.host = h.hosts[0]
	}
	if c.host == nil {
		return plainError(wire.OwnerNotFound), true
	}
	if slices.Contains(catalogs, c.name) {
		for _, other := range h.pending {
			if other.name == c.name && other.viewer == c.viewer && other.host == c.host && other.sessionID == c.sessionID {
				return relayError(wire.CatalogRequestPending, "The catalog is already on its way"), true
			}
		}
	}
	if len(h.pending) >= wire.MaxPendingCommands {
		return relayError(wire.PendingCommandLimit, "Too many commands await an answer"), true
	}
	return outcome{}, false
}

// outcome returns what a host's response means to the viewer.
func (c *command) outcome(f *wire.Frame) outcome {
	var message string
	switch {
	case slices.Contains(catalogs, c.name) && (f.Type == typeOversized || len(f.Result) > wire.MaxCatalogBytes):
		return tooLarge
	case f.Type == typeOversized:
		return hostFailed
	case f.Error == nil || bytes.Equal(f.Error, []byte("null")):
		if f.Result == nil {
			return success
		}
		return outcome{result: f.Result}
	case json.Unmarshal(f.Error, &message) != nil:
		return hostFailed
	case message == wire.UnknownCommand+c.name && slices.Contains(recent, c.name):
		return relayError(wire.UpgradeRequired, "The host is too old for "+c.name)
	}
	return outcome{failure: f.Error}
}

// settle ends a pending command. Its outcome is stored before the viewer has it.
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
		h.failed(h.outcomes.Put(c.mutationID, kept.result, kept.failure))
	}
	c.viewer.respond(c.viewerID, o)
}
