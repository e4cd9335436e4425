package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

const (
	// maxToolName and maxCallID are the longest that every provider takes.
	maxToolName = 64
	maxCallID   = 40
	// shortCallID is the one length that Mistral's models take.
	shortCallID = 9

	// Providers refuse empty messages and unanswered calls, so these placeholders are sent instead.
	noText    = "(empty message)"
	noOutput  = "(no output)"
	onlyFiles = "The result is attached."
	noResult  = "The call has no result. It may not have run."
)

// step is an assistant message as any wire format may send it.
type step struct {
	// parts holds text and reasoning. Their Native, and that of the calls, is
	// kept only for the model that wrote it.
	parts []session.Part
	calls []answeredCall
	// foreign says that another provider wrote the step.
	foreign bool
	// otherModel says that another model is known to have written it, at any provider.
	otherModel bool
	// sameModel says that the endpoint's own model wrote it.
	sameModel bool
}

type answeredCall struct {
	id, tool, arguments, native string
	// result is never empty. It has a note for each file that is not in media.
	result string
	media  []media
	failed bool
}

// resultMedia returns the media of the step's results as a user message, for a format
// whose results hold only text. It belongs after the last result, and only if it has media.
func (s step) resultMedia() content {
	var c content
	var labels []string
	for _, call := range s.calls {
		for _, m := range call.media {
			c.media = append(c.media, m)
			labels = append(labels, fmt.Sprintf("%q from the call %s", m.name, call.id))
		}
	}
	c.text = "These files belong to the tool results above: " + strings.Join(labels, ", ") + "."
	return c
}

// stepOf converts an assistant message into a form that the conversation's endpoint accepts.
func (c *Conversation) stepOf(m session.Message) step {
	ref := c.endpoint.Ref
	s := step{foreign: m.Model.Provider != "" && m.Model.Provider != ref.Provider}
	s.sameModel = m.Model.Provider == ref.Provider && m.Model.ID == ref.ID
	s.otherModel = s.foreign || (m.Model.ID != "" && m.Model.ID != ref.ID)
	for _, part := range m.Parts {
		if !s.sameModel && isTagged(part) {
			continue
		}
		if !s.sameModel {
			part.Native = nil
			part.Call.Native = ""
		}
		switch part.Kind {
		case session.TextPart, session.ReasoningPart:
			s.parts = append(s.parts, part)
		case session.ToolPart:
			arguments, _ := part.Call.Input()
			result := c.resultOf(part.Result)
			s.calls = append(s.calls, answeredCall{
				id:        c.callID(part.Call.ID, s.otherModel),
				tool:      c.endpoint.wireName(toolName(part.Call.Tool)),
				arguments: validText(string(arguments)),
				native:    part.Call.Native,
				result:    result.text,
				media:     result.media,
				failed:    part.Result == nil || part.Result.Failure != nil,
			})
		}
	}
	if len(s.calls) == 0 { // Providers refuse reasoning that no text or tool call follows.
		if !slices.ContainsFunc(s.parts, hasText) {
			s.parts = nil
		} else if c.endpoint.Protocol != Chat {
			for !hasText(s.parts[len(s.parts)-1]) {
				s.parts = s.parts[:len(s.parts)-1]
			}
		}
	}
	s.parts = withThinkTags(s.parts)
	return s
}

func hasText(p session.Part) bool { return p.Kind == session.TextPart && !blank(p.Text) }

// nativeField returns a member of a part's or a call's Native, which an imported
// session may have filled with anything.
func nativeField(object, key string) gjson.Result {
	if object == "" || !validJSON(object) {
		return gjson.Result{}
	}
	return gjson.Get(validText(object), key)
}

// callID returns id, or a replacement if the endpoint might refuse it
// as malformed or as used before. The same history always gets the same ids.
func (c *Conversation) callID(id string, otherModel bool) string {
	isShort := c.endpoint.Quirks.ShortCallIDs
	if c.endpoint.Protocol == Chat && !otherModel && !isShort && id != "" {
		return id // Some chat templates read the tool's name out of it.
	}
	for c.callIDs[id] || !isCallID(id, isShort) {
		sum := sha256.Sum256(fmt.Append(nil, len(c.callIDs), id))
		id = fmt.Sprintf("call_%x", sum[:12])
		if isShort {
			id = id[len(id)-shortCallID:]
		}
	}
	if c.callIDs == nil {
		c.callIDs = map[string]bool{}
	}
	c.callIDs[id] = true
	return id
}

func isCallID(id string, isShort bool) bool {
	if isShort {
		return len(id) == shortCallID && !strings.ContainsFunc(id, func(r rune) bool { return !isAlphanumeric(r) })
	}
	return id != "" && len(id) <= maxCallID && strings.Map(nameRune, id) == id
}

// toolName repairs a name that a model made up, which would otherwise fail
// every later request.
func toolName(name string) string {
	return strings.Map(nameRune, clip(cmp.Or(name, "unnamed"), maxToolName))
}

func isAlphanumeric(r rune) bool {
	return (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z') || (r >= '0' && r <= '9')
}

func nameRune(r rune) rune {
	if isAlphanumeric(r) || r == '-' {
		return r
	}
	return '_'
}

// resultOf converts a call's result. Its text is never empty.
func (c *Conversation) resultOf(r *session.Result) content {
	if r == nil {
		return content{text: noResult}
	}
	blocks := r.Output
	if r.Failure != nil {
		blocks = append([]string{cmp.Or(r.Failure.Message, r.Failure.Type)}, blocks...)
	}
	isLink := func(f session.File) bool { return f.Size() == 0 }
	result := c.withFiles(strings.Join(blocks, "\n"), slices.DeleteFunc(slices.Clone(r.Files), isLink))
	if result.media != nil {
		result.text = cmp.Or(result.text, onlyFiles)
	}
	result.text = cmp.Or(result.text, noOutput)
	return result
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
