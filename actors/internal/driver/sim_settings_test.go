package driver_test

import (
	"cmp"
	"encoding/json"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

func (s *sim) someSwitch() lifecycle.Switch {
	return lifecycle.Switch{Agent: pick(s, "", "build", "plan"), Model: session.ModelRef{ID: pick(s, "", "small", "large")}}
}

func (s *sim) changeSetting() {
	entry := lifecycle.Instruct{Key: pick(s, "a", "b"), Value: pick(s, nil, json.RawMessage{}, json.RawMessage("1"), json.RawMessage("2"))}
	_ = s.command(pick[lifecycle.Command](s, s.someSwitch(), entry, lifecycle.View{Idle: s.env.Now}))
	if s.chance(30) {
		title := pick(s, "title", "adopted")
		_ = s.command(pick[lifecycle.Command](s, lifecycle.Adopt{Title: title}, lifecycle.Register{Relay: "relay"}, lifecycle.Detach{}))
		_ = s.command(pick[lifecycle.Command](s, lifecycle.StartSlashCommand{Template: s.chance(50)}, lifecycle.EndSlashCommand{}))
	}
}

// seed copies a transcript in two appends, and deletes the session if one fails.
func (s *sim) seed() {
	copied := session.Message{Kind: pick(s, session.AssistantMessage, session.CompactionMessage), Usage: session.Usage{Input: compactAt}}
	err := s.command(lifecycle.Seed{Messages: []session.Message{copied}})
	if err == nil {
		err = s.command(lifecycle.Seed{Done: &session.Seeded{Usage: session.Usage{Output: 7}}})
	}
	if err != nil {
		s.report(lifecycle.Delete{})
	}
}

func (s *sim) enterSetting(e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.Created:
		l.seeding = d.Seeding
	case session.Copied:
		s.must(l.seeding, ruleHistory, "a message is copied into a session in use")
		if d.Message.Kind == session.AssistantMessage {
			l.tokens = d.Message.Usage.Input
		}
	case session.Seeded:
		l.seeding, l.spent = false, d.Usage.Output
	case session.Changed:
		if d.Title != nil {
			l.title = *d.Title
		}
	case session.Titled:
		l.spent++
		s.must(l.title == "" && d.Total.Output == l.spent, ruleSetting, "the session has a title, or the usage does not add up")
		l.title = d.Title
	case session.Switched:
		l.selected = lifecycle.Switch{Agent: cmp.Or(d.To.Agent, l.selected.Agent), Model: cmp.Or(d.To.Model, l.selected.Model)}
	case session.Instructed, session.Viewed, session.Registered, session.TitleSynced, session.Detached:
	case session.CommandStarted, session.CommandEnded:
	default:
		return false
	}
	return true
}

// checkOrder holds the event after the delivery of an item that does not speak.
func (s *sim) checkOrder(e session.Event) {
	it := s.ledger.order
	s.ledger.order = nil
	obeyed := false
	switch d := e.Data.(type) {
	case session.CompactionStarted:
		obeyed = it.Kind == session.CompactionItem && d.Manual && d.Message == it.Item
		s.reach("manual compaction")
	case session.StepStarted:
		obeyed = it.Kind == session.ShellItem && d.Manual && d.Message == it.Item
		s.reach("user's command")
	case session.Switched:
		obeyed = it.Kind == session.MoveItem && same(d.To.Location, it.Input.Move)
		s.reach("move")
	}
	s.must(obeyed, ruleOnce, "the item is delivered, and not carried out")
}
