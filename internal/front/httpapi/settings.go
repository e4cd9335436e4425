package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
)

func settingRoutes() []route {
	const entries = "/api/experimental/session/{sessionID}/instructions/entries"
	return []route{
		noContentRoute(sessionOwner, "POST /api/session/{sessionID}/agent", "session.switchAgent",
			"Select the agent, from the next step on", (*Server).switchAgent),
		noContentRoute(sessionOwner, "POST /api/session/{sessionID}/model", "session.switchModel",
			"Select the model, from the next step on", (*Server).switchModel),
		noContentRoute(sessionOwner, "POST /api/session/{sessionID}/view", "session.view",
			"Note that a person has seen the session", (*Server).view),
		jsonRoute(sessionOwner, "GET "+entries, "session.instructions.entry.list", "List instruction entries", (*Server).listInstructions),
		noContentRoute(sessionOwner, "PUT "+entries+"/{key}", "session.instructions.entry.put",
			"Set an entry of the system prompt", (*Server).putInstruction),
		noContentRoute(sessionOwner, "DELETE "+entries+"/{key}", "session.instructions.entry.remove",
			"Remove an instruction entry", (*Server).removeInstruction),
	}
}

func (s *Server) switchAgent(ctx context.Context, in sessionBody[protocol.SwitchAgent]) error {
	if in.Body.Agent == "" {
		return emptyField("agent")
	}
	return s.host.Switch(ctx, in.Session, in.Body.Agent, session.ModelRef{})
}

func (s *Server) switchModel(ctx context.Context, in sessionBody[protocol.SwitchModel]) error {
	if in.Body.Model.ID == "" {
		return emptyField("model")
	}
	return s.host.Switch(ctx, in.Session, "", refOf(in.Body.Model))
}

func (s *Server) view(ctx context.Context, in sessionBody[protocol.View]) error {
	return s.host.MarkViewed(ctx, in.Session, in.Body.Idle)
}

type inInstruction struct {
	inSession
	Key string `path:"key"`
}

type instructionUpdate struct {
	inInstruction
	Body protocol.PutInstruction
}

func (s *Server) listInstructions(ctx context.Context, in inSession) (protocol.Data[[]protocol.Instruction], error) {
	entries, err := s.host.Instructions(ctx, in.Session)
	return data(each(entries, func(e session.Instruction) protocol.Instruction {
		return protocol.Instruction{Key: e.Key, Value: protocol.Value(e.Value)}
	})), err
}

func (s *Server) putInstruction(ctx context.Context, in instructionUpdate) error {
	var value bytes.Buffer
	err := json.Compact(&value, []byte(in.Body.Value))
	if err == nil && value.Len() > port.MaxInstructionBytes {
		e := refusal(http.StatusRequestEntityTooLarge, protocol.TagEntryTooLarge,
			fmt.Sprintf("The entry's value of %d bytes is over the limit of %d", value.Len(), port.MaxInstructionBytes))
		e.ActualBytes = value.Len()
		e.MaxBytes = port.MaxInstructionBytes
		return e
	}
	return s.host.Instruct(ctx, in.Session, session.Instruction{Key: in.Key, Value: json.RawMessage(in.Body.Value)})
}

func (s *Server) removeInstruction(ctx context.Context, in inInstruction) error {
	return s.host.Instruct(ctx, in.Session, session.Instruction{Key: in.Key})
}
