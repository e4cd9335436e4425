package httpapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/front/protocol"
)

func inboxRoutes() []route {
	return []route{
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}/inbox", "session.inbox.list",
			"List undelivered prompts", (*Server).listInbox),
		noContentRoute(sessionOwner, "PATCH /api/session/{sessionID}/inbox/{inboxID}", "session.inbox.update",
			"Change when a prompt is delivered", (*Server).updateItem),
		noContentRoute(sessionOwner, "DELETE /api/session/{sessionID}/inbox/{inboxID}", "session.inbox.cancel",
			"Discard an undelivered prompt", (*Server).dropItem),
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

func (s *Server) listInbox(ctx context.Context, in inSession) (protocol.Data[[]protocol.InboxItem], error) {
	items, err := s.host.Inbox(ctx, in.Session)
	items = slices.DeleteFunc(slices.Clone(items), func(i session.Item) bool { return isHiddenItem(i.Kind) })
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
		ID:         i.ID,
		SessionID:  in.Session,
		Time:       protocol.InboxTime{Created: i.Created},
		InboxEntry: entryOf(i.Kind, i.Input, i.Delivery),
	}
}

func entryOf(kind session.ItemKind, in session.Input, d session.Delivery) protocol.InboxEntry {
	entry := protocol.InboxEntry{Type: cmp.Or(string(kind), "user"), Delivery: d}
	switch kind {
	case session.PromptItem, session.SyntheticItem:
		entry.Payload = payloadOf(in)
	case session.MoveItem:
		entry.Payload.Place = placeOf(in.Move)
	}
	return entry
}

func payloadOf(in session.Input) protocol.Payload {
	in = splice.Input(in)
	return protocol.Payload{
		Text:        &in.Text,
		Files:       each(in.Files, fileOf),
		Description: in.Description,
		Metadata:    in.Metadata,
		Agents: each(in.Agents, func(r session.Reference) protocol.NamedAgent {
			return protocol.NamedAgent{Name: r.ID, Mention: r.Mention}
		}),
		Skills: each(in.Skills, func(r session.Reference) protocol.NamedSkill {
			return protocol.NamedSkill{
				PromptSkill: protocol.PromptSkill{ID: r.ID, Mention: r.Mention},
				Name:        r.Name,
				Text:        r.Text,
			}
		}),
	}
}

// isHiddenItem reports whether OpenCode's protocol lacks this kind of inbox item. Clients see
// a user's shell command only as the step that runs it.
func isHiddenItem(kind session.ItemKind) bool { return kind == session.ShellItem }
