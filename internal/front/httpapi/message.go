package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func messageRoutes() []route {
	return []route{
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/message", "session.message.list", "List messages", (*Server).listMessages),
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/message/{messageID}", "session.message.get",
			"Get a message", (*Server).getMessage),
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/context", "session.context",
			"Get the last completed compaction and all that follows it", (*Server).getContext),
	}
}

type messageQuery struct {
	inSession
	Limit  uint64 `query:"limit" min:"1" max:"200" doc:"The default is 50."`
	Order  string `query:"order" enum:"asc,desc"`
	Cursor string `query:"cursor" doc:"Cannot be combined with order."`
	Type   string `query:"type" enum:"user,assistant,synthetic,idle,agent-switched,model-switched,location-switched,system,skill,shell,compaction"`
}

func (s *Server) listMessages(ctx context.Context, in messageQuery) (page protocol.Page[protocol.Message], err error) {
	c := cursor{Ascending: in.Order == "asc"}
	if in.Cursor != "" {
		if in.Order != "" {
			return page, invalidCursor("Cursor cannot be combined with order")
		}
		if c, err = parseCursor(in.Cursor, "msg_"); err != nil {
			return page, err
		}
	}
	messages, err := s.host.Messages(ctx, in.Session, session.MessageQuery{
		Limit:       int(in.Limit),
		OldestFirst: c.oldestFirst(),
		After:       c.ID,
		Kind:        session.MessageKind(in.Type),
	})
	if errors.Is(err, session.ErrNoEntry) {
		return page, invalidCursor("The cursor is not from this session")
	}
	position := func(m protocol.Message) (string, session.Millis) { return m.ID, 0 }
	return pageOf(c, each(messages, messageOf), position), err
}

type inMessage struct {
	inSession
	Message string `path:"messageID" prefix:"msg_"`
}

func (s *Server) getMessage(ctx context.Context, in inMessage) (protocol.Data[protocol.Message], error) {
	message, err := s.host.Message(ctx, in.Session, in.Message)
	return data(messageOf(message)), err
}

func (s *Server) getContext(ctx context.Context, in inSession) (protocol.Data[[]protocol.Message], error) {
	all := []protocol.Message{}
	// Read from the newest message back, a page at a time, until a completed compaction.
	q := session.MessageQuery{Limit: maxHostPage}
	for {
		messages, err := s.host.Messages(ctx, in.Session, q)
		if err != nil {
			return protocol.Data[[]protocol.Message]{}, err
		}
		page := each(messages, messageOf)
		summary := slices.IndexFunc(page, func(m protocol.Message) bool { return m.Status == protocol.CompactionCompleted })
		if summary >= 0 {
			page = page[:summary+1]
		}
		all = append(all, page...)
		if summary >= 0 || len(page) < q.Limit {
			slices.Reverse(all)
			return data(all), nil
		}
		q.After = all[len(all)-1].ID
	}
}

func messageOf(m session.Message) protocol.Message {
	out := protocol.Message{
		ID:       m.ID,
		Type:     m.Kind,
		Time:     protocol.MessageTime{Created: m.Created},
		Metadata: m.Input.Metadata,
		Error:    failureOf(m.Failure),
	}
	switch m.Kind {
	case session.UserMessage, session.SyntheticMessage, session.SystemMessage:
		payload := payloadOf(m.Input)
		out.Text = payload.Text
		out.Files = payload.Files
		out.Agents = payload.Agents
		out.Skills = payload.Skills
		out.Description = payload.Description
	case session.IdleMessage:
		out.Outcome = m.Outcome
	case session.AssistantMessage:
		fillStep(&out, m)
	case session.CompactionMessage:
		fillCompaction(&out, m)
	case session.AgentMessage, session.ModelMessage, session.MoveMessage:
		out.Agent = m.Agent
		out.Model = modelOf(m.Model)
		out.Place = placeOf(m.Input.Move)
		out.Previous = previousOf(m.Previous)
	}
	return out
}

func fillStep(out *protocol.Message, m session.Message) {
	out.Time.Streamed = m.Streamed
	out.Time.Completed = m.Completed
	out.Agent = m.Agent
	out.Model = modelOf(m.Model)
	out.Content = each(m.Parts, partOf)
	if m.Retry != nil {
		out.Retry = new(retryOf(*m.Retry))
	}
	if s := m.Snapshot; s != nil {
		out.Snapshot = &protocol.Snapshot{Start: s.Start, End: s.End, Files: orEmpty(s.Files)}
	}
	if m.Completed != 0 {
		out.Finish = cmp.Or(m.Finish, session.FinishUnknown)
		out.RawFinish = m.RawFinish
		out.Cost = &m.Usage.Cost
		out.Tokens = new(tokensOf(m.Usage))
	}
	if m.Failure != nil && m.Finish != session.FinishContentFilter {
		out.Finish = protocol.FinishError
	}
}

func fillCompaction(out *protocol.Message, m session.Message) {
	out.Reason = reasonOf(m.Manual)
	switch {
	case m.Open():
		out.Status = protocol.CompactionRunning
		out.Summary = &m.Input.Text
		return
	case m.Failure != nil:
		out.Status = protocol.CompactionFailed
	default:
		out.Status = protocol.CompactionCompleted
		out.Summary = &m.Input.Text
		out.Model = modelOf(m.Model)
		out.Metadata = withMember(out.Metadata, "keepID", m.Keep)
	}
	out.Cost = &m.Usage.Cost
	out.Tokens = new(tokensOf(m.Usage))
}

func previousOf(s *session.Selection) protocol.Value {
	switch {
	case s == nil || *s == (session.Selection{}):
		return nil
	case s.Agent != "":
		return appendJSON(nil, s.Agent)
	case s.Location != nil:
		return appendJSON(nil, placeOf(s.Location))
	}
	return appendJSON(nil, modelOf(s.Model))
}

func partOf(p session.Part) protocol.Part {
	when := protocol.PartTime{Created: p.Created, Completed: p.Completed}
	switch p.Kind {
	case session.ToolPart:
		return protocol.Part{
			Type:     p.Kind,
			ID:       p.Call.ID,
			Name:     p.Call.Tool,
			Executed: new(false),
			Native:   nativeOf([]byte(p.Call.Native), ""),
			State:    stateOf(p),
			Time:     when,
		}
	case session.ReasoningPart:
		return protocol.Part{Type: p.Kind, Text: &p.Text, Native: nativeOf(p.Native, p.Field), Time: when}
	}
	return protocol.Part{Type: p.Kind, Text: &p.Text, Native: p.Native}
}

func stateOf(p session.Part) *protocol.ToolState {
	input, _ := p.Call.Input()
	if p.Output != nil {
		return &protocol.ToolState{Status: protocol.ToolRunning, Input: input, Metadata: outputMetadata(*p.Output)}
	}
	if p.Result == nil {
		return &protocol.ToolState{Status: protocol.ToolRunning, Input: input, Metadata: runningMetadata(p.Child)}
	}
	state := &protocol.ToolState{
		Status:   protocol.ToolCompleted,
		Input:    input,
		Content:  contentOf(*p.Result),
		Error:    failureOf(p.Result.Failure),
		Metadata: p.Result.Metadata,
	}
	if state.Error != nil {
		state.Status = protocol.ToolError
	}
	return state
}

// runningMetadata returns the metadata of a running tool call. It links to the subagent, if
// there is one.
func runningMetadata(child string) json.RawMessage {
	if child == "" {
		return json.RawMessage("{}")
	}
	return appendJSON(nil, object{"sessionID": child, "status": protocol.ToolRunning})
}
