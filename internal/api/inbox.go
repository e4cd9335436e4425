package api

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

func inboxRoutes() []route {
	return []route{
		replies("POST /api/session/{sessionID}/prompt", "session.prompt", "Admit a prompt, durably", (*Server).prompt),
		replies("GET /api/session/{sessionID}/inbox", "session.inbox.list", "List undelivered prompts", (*Server).listInbox),
		acts("PATCH /api/session/{sessionID}/inbox/{inboxID}", "session.inbox.update", "Change when a prompt is delivered", (*Server).updateItem),
		acts("DELETE /api/session/{sessionID}/inbox/{inboxID}", "session.inbox.cancel", "Discard an undelivered prompt", (*Server).dropItem),
	}
}

type inItem struct {
	inSession
	Item string `path:"inboxID" prefix:"msg_"`
}

type itemUpdate struct {
	inItem
	Body protocol.UpdateItem
}

func (s *Server) prompt(ctx context.Context, in sessionBody[protocol.Prompt]) (reply protocol.Data[protocol.InboxItem], err error) {
	b := in.Body
	if len(b.Agents) > 0 || len(b.Skills) > 0 {
		return reply, refusal(http.StatusNotImplemented, protocol.TagNotImplemented,
			`Troupe cannot attach agents or skills to a prompt; send "agents" and "skills" empty`)
	}
	item, err := s.host.Prompt(ctx, in.Session, actors.Prompt{
		ID: b.ID, Text: b.Text, Metadata: b.Metadata, Delivery: b.Delivery, AdmitOnly: b.Resume != nil && !*b.Resume,
		Files: each(b.Files, func(f protocol.PromptFile) session.File {
			return session.File{URI: f.URI, Name: f.Name, Description: f.Description, Mention: f.Mention}
		}),
	})
	return data(in.itemOf(item)), err
}

func (s *Server) listInbox(ctx context.Context, in inSession) (protocol.Data[[]protocol.InboxItem], error) {
	items, err := s.host.Inbox(ctx, in.Session)
	return data(each(items, in.itemOf)), err
}

func (s *Server) updateItem(ctx context.Context, in itemUpdate) error {
	return s.host.SetDelivery(ctx, in.Session, in.Item, in.Body.Delivery)
}

func (s *Server) dropItem(ctx context.Context, in inItem) error {
	return s.host.DropItem(ctx, in.Session, in.Item)
}

func (in inSession) itemOf(i session.Item) protocol.InboxItem {
	return protocol.InboxItem{
		ID: i.ID, SessionID: in.Session, Time: protocol.InboxTime{Created: i.Created}, InboxEntry: entryOf(i.Input, i.Delivery),
	}
}

func entryOf(in session.Input, d session.Delivery) protocol.InboxEntry {
	return protocol.InboxEntry{
		Type: "user", Delivery: d,
		Payload: protocol.Payload{Text: in.Text, Files: each(in.Files, fileOf), Metadata: in.Metadata},
	}
}
