package httpapi

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func permissionOf(r session.Request) protocol.Permission {
	p := protocol.Permission{
		ID:        r.ID,
		SessionID: r.Session,
		Action:    r.Action,
		Resources: orEmpty(r.Resources),
		Save:      r.Save,
		Source:    protocol.PermissionSource{Type: "tool", CallRef: protocol.CallRef{MessageID: r.Message, ID: r.Call}},
	}
	if r.Preview == nil {
		return p
	}
	p.Metadata = appendJSON(nil, r.Preview)
	p.Message = strings.Join(r.Preview.Notes(), "\n")
	// If OpenCode's clients do not have the tool call, they show only the resources. Those leave
	// out redirections and assignments, so add the whole command line when it has any.
	line := r.Preview.Command
	if r.Action == "shell" && strings.ContainsAny(line, "<>=") && !slices.Contains(p.Resources, line) {
		p.Resources = append(slices.Clip(p.Resources), line)
	}
	return p
}
