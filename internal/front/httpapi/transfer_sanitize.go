package httpapi

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// A sanitized export keeps a session's structure, figures and names of agents, models and
// tools. OpenCode's placeholders stand for the rest. Unlike OpenCode it also covers
// errors and all paths, which tell as much as the texts do.

func sanitizeInfo(info *protocol.Session) {
	r := redactor(info.ID)
	r.text("session-title", &info.Title)
	r.path("session-directory", &info.Location.Directory)
	r.text("session-subpath", &info.Subpath)
	if info.Metadata != nil {
		info.Metadata = r.object("session-metadata")
	}
	info.Permissions = each(info.Permissions, func(rule session.Rule) session.Rule {
		if rule.Resource != "*" {
			r.text("permission", &rule.Resource)
		}
		return rule
	})
	info.Revert = nil
}

// redactor writes the placeholders of the session, message or entry that it names.
// It changes what it is given in place, which must therefore be a copy.
type redactor string

func (r redactor) text(what string, text *string) {
	if text != nil && strings.TrimSpace(*text) != "" {
		*text = "[redacted:" + what + ":" + string(r) + "]"
	}
}

func (r redactor) path(what string, path *string) {
	if *path != "" {
		r.text(what, path)
		*path = "/" + *path
	}
}

func (r redactor) fields(what string, f *protocol.Fields) {
	if len(*f) > 0 {
		*f = withField(nil, "redacted", what+":"+string(r))
	}
}

func (r redactor) object(what string) json.RawMessage {
	return objectOf(withField(nil, "redacted", what+":"+string(r)))
}

func (r redactor) mention(what string, m *session.Mention) {
	if m != nil {
		r.text(what, &m.Text)
	}
}

func (r redactor) failure(f *protocol.Failure) {
	if f != nil {
		r.text("error", &f.Message)
		r.text("error-body", &f.Response.Body)
	}
}

func (r redactor) message(m *protocol.TransferMessage) {
	r.fields("message-metadata", &m.Metadata)
	r.fields(string(m.Type)+"-native", &m.Native)
	if m.Type == session.UserMessage {
		r.text("text", m.Text)
		redactAttachments(m)
	} else {
		r.text(string(m.Type), m.Text)
	}
	r.text(string(m.Type)+"-description", &m.Description)
	r.text("compaction-summary", m.Summary)
	r.text("shell-command", m.Command)
	if m.Output != nil {
		r.text("shell-output", &m.Output.Output)
	}
	r.failure(m.Error)
	if m.Location.Directory != "" {
		r.path("directory", &m.Location.Directory)
		m.Subpath = ""
		m.Previous = nil
	}
	for i := range orZero(m.Snapshot).Files {
		r.text("snapshot-file", &m.Snapshot.Files[i])
	}
	for i := range m.Content {
		r.part(&m.Content[i])
	}
}

func redactAttachments(m *protocol.TransferMessage) {
	for i := range m.Files {
		f := &m.Files[i]
		r := redactor(strconv.Itoa(i))
		f.Data = []byte{}
		f.Source = protocol.FileSource{Type: "inline"}
		r.text("file-name", &f.Name)
		r.text("file-description", &f.Description)
		r.mention("file-mention", f.Mention)
	}
	for i := range m.Agents {
		a := &m.Agents[i]
		r := redactor(strconv.Itoa(i))
		r.text("agent-name", &a.Name)
		r.mention("agent-mention", a.Mention)
	}
	for i := range m.Skills {
		s := &m.Skills[i]
		r := redactor(strconv.Itoa(i))
		r.text("skill-name", &s.Name)
		r.text("skill", &s.Text)
		r.mention("skill-mention", s.Mention)
	}
}

func (r redactor) part(p *protocol.TransferPart) {
	r.text(string(p.Type), p.Text)
	r.fields(string(p.Type)+"-native", &p.Native)
	state := p.State
	if state == nil {
		return
	}
	state.Input = r.object("tool-input")
	r.fields("tool-metadata", &state.Metadata)
	r.failure(state.Error)
	for i := range state.Content {
		c := &state.Content[i]
		r.text("tool-output", c.Text)
		r.text("tool-file-uri", &c.URI)
		r.text("tool-file-name", &c.Name)
	}
}
