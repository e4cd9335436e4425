package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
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

// refOf is the inverse of modelOf. It drops the variant "default": clients name the same model
// with or without it, and that must not count as a switch.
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
		Input:     u.Input,
		Output:    u.Output,
		Reasoning: u.Reasoning,
		Cache:     protocol.CacheTokens{Read: u.CacheRead, Write: u.CacheWrite},
	}
}

func failureOf(f *session.Failure) *protocol.Failure {
	if f == nil {
		return nil
	}
	return &protocol.Failure{
		Type:         f.Type,
		Message:      f.Message,
		Status:       f.Status,
		Response:     protocol.FailureResponse{Body: f.Body},
		RetryAfterMs: f.RetryAfterMs,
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
	return protocol.File{
		Data:        orEmpty(f.Data),
		MIME:        f.MIME,
		Source:      source,
		Name:        f.Name,
		Description: f.Description,
		Mention:     f.Mention,
	}
}

// contentOf gives a success at least one block, as the protocol demands.
func contentOf(r session.Result) []protocol.ToolContent {
	if len(r.Output) == 0 && len(r.Files) == 0 && r.Failure == nil {
		r.Output = []string{""}
	}
	content := each(r.Output, func(text string) protocol.ToolContent {
		return protocol.ToolContent{
			Type: "text",
			Text: &text,
		}
	})
	for _, f := range r.Files {
		if f.Size() > 0 {
			f.URI = dataPrefix(f.MIME) + base64.StdEncoding.EncodeToString(splice.Content(f))
		}
		content = append(content, protocol.ToolContent{Type: "file", URI: f.URI, MIME: f.MIME, Name: f.Name})
	}
	return content
}

// dataPrefix is how the URI of a file in a tool's result begins, if it holds the content.
func dataPrefix(mime string) string { return "data:" + mime + ";base64," }

// nativeOf returns the provider's own data for a part, or nil.
func nativeOf(native json.RawMessage, reasoningField string) json.RawMessage {
	if len(native) > 0 && !json.Valid(native) {
		native = nil // A tool call stores it as a string, which need not be JSON.
	}
	return withMember(native, "reasoningField", reasoningField)
}

// withMember returns the JSON object raw, which may be nil, with key set to value. An empty
// value changes nothing.
func withMember(raw json.RawMessage, key, value string) json.RawMessage {
	if value == "" {
		return raw
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil || members == nil {
		members = map[string]json.RawMessage{}
	}
	members[key] = appendJSON(nil, value)
	return appendJSON(nil, members)
}
