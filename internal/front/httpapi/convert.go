package httpapi

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/workspace"
)

func data[T any](v T) protocol.Data[T] { return protocol.Data[T]{Data: v} }

func located[T any](l workspace.Location, v T) protocol.Located[T] {
	return protocol.Located[T]{Location: protocol.Location{Directory: l.Directory}, Data: v}
}

// each converts a list. The result is never nil, which would be sent as null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, v := range list {
		converted[i] = convert(v)
	}
	return converted
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func modelOf(m session.ModelRef) protocol.Model {
	return protocol.Model{ID: m.ID, ProviderID: m.Provider, Variant: m.Variant}
}

// refOf undoes modelOf. Clients name the plain model with or without the variant
// "default", and that is no switch.
func refOf(m protocol.Model) session.ModelRef {
	if m.Variant == "default" {
		m.Variant = ""
	}
	return session.ModelRef{Provider: m.ProviderID, ID: m.ID, Variant: m.Variant}
}

func placeOf(l *session.Location) protocol.Place {
	if l == nil {
		return protocol.Place{}
	}
	return protocol.Place{Location: protocol.Location{Directory: l.Directory}, ProjectID: l.Project, Subpath: l.Subpath}
}

func forkOf(f *session.Fork) *protocol.Fork {
	if f == nil {
		return nil
	}
	boundary := protocol.ForkBoundary{Type: "through", MessageID: f.Message}
	if f.Before {
		boundary.Type = "before"
	}
	return &protocol.Fork{SessionID: f.Session, Boundary: boundary}
}

func revertOf(r *session.Revert) *protocol.Revert {
	if r == nil {
		return nil
	}
	// OpenCode's shape has no field for what was not put back, and its clients show
	// nothing of a revert but the names in this list.
	files := slices.Clone(r.Files)
	if r.Unlisted > 0 {
		files = append(files, session.FileDiff{File: fmt.Sprintf("%d more (put back)", r.Unlisted), Status: "modified"})
	}
	for _, u := range r.Unrestored {
		files = append(files, session.FileDiff{File: u.Name + " (not put back: " + u.Reason + ")", Status: "modified"})
	}
	return &protocol.Revert{MessageID: r.Message, Files: orEmpty(files)}
}

func reasonOf(manual bool) string {
	if manual {
		return "manual"
	}
	return "auto"
}

func tokensOf(u session.Usage) protocol.Tokens {
	return protocol.Tokens{
		Input: u.Input, Output: u.Output, Reasoning: u.Reasoning,
		Cache: protocol.CacheTokens{Read: u.CacheRead, Write: u.CacheWrite},
	}
}

func failureOf(f *session.Failure) *protocol.Failure {
	if f == nil {
		return nil
	}
	return &protocol.Failure{
		Type: f.Type, Message: f.Message, Status: f.Status,
		Response: protocol.FailureResponse{Body: f.Body}, RetryAfterMs: f.RetryAfterMs,
	}
}

func retryOf(r session.RetryScheduled) protocol.Retry {
	return protocol.Retry{Attempt: r.Attempt, At: r.At, Error: failureOf(&r.Failure)}
}

func fileOf(f session.File) protocol.File {
	source := protocol.FileSource{Type: "inline"}
	if f.URI != "" {
		source = protocol.FileSource{Type: "uri", URI: f.URI}
	}
	return protocol.File{Data: orEmpty(f.Data), MIME: f.MIME, Source: source, Name: f.Name, Description: f.Description, Mention: f.Mention}
}

// contentOf gives a success at least one block, as the protocol demands.
func contentOf(r session.Result) []protocol.ToolContent {
	if len(r.Output)+len(r.Files) == 0 && r.Failure == nil {
		r.Output = []string{""}
	}
	content := each(r.Output, func(text string) protocol.ToolContent { return protocol.ToolContent{Type: "text", Text: &text} })
	for _, f := range r.Files {
		content = append(content, protocol.ToolContent{Type: "file", URI: f.URI, MIME: f.MIME, Name: f.Name})
	}
	return content
}

// nativeOf returns what a provider wants back with a part, or nil.
func nativeOf(native json.RawMessage, reasoningField string) json.RawMessage {
	if len(native) > 0 && !json.Valid(native) {
		native = nil // A call's is stored as text.
	}
	return withMember(native, "reasoningField", reasoningField)
}

// withMember returns a JSON object, which may be nil, with key set to a value
// that is not empty.
func withMember(raw json.RawMessage, key, value string) json.RawMessage {
	if value == "" {
		return raw
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil || members == nil {
		members = map[string]json.RawMessage{}
	}
	members[key] = appendJSON(nil, value)
	return appendJSON(nil, members)
}
