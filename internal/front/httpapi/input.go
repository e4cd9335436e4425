package httpapi

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// inputRoutes put something in a session's inbox.
func inputRoutes() []route {
	const one = "/api/session/{sessionID}"
	routes := []route{
		jsonRoute(sessionOwner, "POST "+one+"/prompt", "session.prompt", "Admit a prompt, durably", (*Server).prompt),
		noContentRoute(sessionOwner, "POST "+one+"/command", "session.command", "Admit the prompt of a slash command", (*Server).command),
		noContentRoute(sessionOwner, "POST /api/experimental/session/{sessionID}/skill", "session.skill",
			"Admit a prompt that holds a skill", (*Server).skill),
		jsonRoute(sessionOwner, "POST "+one+"/synthetic", "session.synthetic", "Admit text that no user has typed", (*Server).synthetic),
		jsonRoute(sessionOwner, "POST "+one+"/compact", "session.compact", "Ask for the context to be summarised", (*Server).compact),
		noContentRoute(sessionOwner, "POST "+one+"/move", "session.move", "Ask to move to another directory", (*Server).move),
		noContentRoute(sessionOwner, "POST "+one+"/shell", "session.shell", "Admit a user's own shell command", (*Server).shell),
	}
	for i := range routes {
		routes[i].admits = true
	}
	return routes
}

func (s *Server) enqueue(ctx context.Context, in inSession, p session.Prompt) (protocol.Data[protocol.InboxItem], error) {
	item, err := s.host.Prompt(ctx, in.Session, p)
	return data(in.itemOf(item)), err
}

func (s *Server) prompt(ctx context.Context, in sessionBody[protocol.Prompt]) (protocol.Data[protocol.InboxItem], error) {
	return s.enqueue(ctx, in.inSession, promptOf(in.Body))
}

func (s *Server) command(ctx context.Context, in sessionBody[protocol.RunCommand]) error {
	p := promptOf(in.Body.Prompt)
	p.Command = in.Body.Name
	if p.Command == "" {
		return emptyField("name")
	}
	_, err := s.host.Prompt(ctx, in.Session, p)
	if !errors.Is(err, session.ErrNoEntry) {
		return err
	}
	missing := notFound(protocol.TagCommandNotFound, "Command", p.Command)
	missing.Command = p.Command
	return missing
}

func (s *Server) skill(ctx context.Context, in sessionBody[protocol.UseSkill]) error {
	info, err := s.host.Info(ctx, in.Session)
	if err != nil {
		return err
	}
	p, at, err := s.profileAt(ctx, atLocation{Directory: info.Directory})
	if err != nil {
		return err
	}
	defer at.release()
	id := in.Body.ID
	if p.Skill(id) == nil {
		missing := notFound(protocol.TagSkillNotFound, "Skill", id)
		missing.Skill = id
		return missing
	}
	_, err = s.host.Prompt(ctx, in.Session, session.Prompt{
		Text:      "Use the skill " + id + ".",
		Skills:    []session.Reference{{ID: id}},
		AdmitOnly: isFalse(in.Body.Resume),
	})
	return err
}

func (s *Server) synthetic(
	ctx context.Context, in sessionBody[protocol.Synthetic],
) (protocol.Data[protocol.InboxItem], error) {
	b := in.Body
	return s.enqueue(ctx, in.inSession, session.Prompt{
		ID:          b.ID,
		Kind:        session.SyntheticItem,
		Text:        b.Text,
		Description: b.Description,
		Metadata:    b.Metadata,
		Delivery:    b.Delivery,
		AdmitOnly:   isFalse(b.Resume),
	})
}

func (s *Server) compact(
	ctx context.Context, in sessionBody[*protocol.Compact],
) (protocol.Data[protocol.InboxItem], error) {
	p := session.Prompt{Kind: session.CompactionItem}
	if in.Body != nil {
		p.ID = in.Body.ID
		p.Delivery = in.Body.Delivery
	}
	return s.enqueue(ctx, in.inSession, p)
}

func (s *Server) move(ctx context.Context, in sessionBody[protocol.Move]) error {
	_, err := s.host.Prompt(ctx, in.Session, session.Prompt{
		Kind:     session.MoveItem,
		Text:     in.Body.Directory,
		Delivery: in.Body.Delivery,
	})
	return err
}

func (s *Server) shell(ctx context.Context, in sessionBody[protocol.RunShell]) error {
	if in.Body.Command == "" {
		return emptyField("command")
	}
	_, err := s.host.Prompt(ctx, in.Session, session.Prompt{ID: in.Body.ID, Kind: session.ShellItem, Text: in.Body.Command})
	return err
}

func promptOf(b protocol.Prompt) session.Prompt {
	return session.Prompt{
		ID:        b.ID,
		Text:      b.Text,
		Metadata:  b.Metadata,
		Delivery:  b.Delivery,
		AdmitOnly: isFalse(b.Resume),
		Files: each(b.Files, func(f protocol.PromptFile) session.File {
			return session.File{URI: f.URI, Name: f.Name, Description: f.Description, Mention: f.Mention}
		}),
		Agents: each(b.Agents, func(a protocol.NamedAgent) session.Reference {
			return session.Reference{ID: a.Name, Mention: a.Mention}
		}),
		Skills: each(b.Skills, func(k protocol.PromptSkill) session.Reference {
			return session.Reference{ID: k.ID, Mention: k.Mention}
		}),
	}
}

// isFalse reports whether an optional flag, whose default is true, was set to false.
func isFalse(flag *bool) bool { return flag != nil && !*flag }
