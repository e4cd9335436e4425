package model

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// geminiDecoder folds the chunks of a generateContent response into a Reply.
type geminiDecoder struct {
	stream
	open  part // the text or reasoning that the next part of its kind continues
	parts int  // how many have been opened
	calls callSet
	usage usageJSON
}

func decodeGemini(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := geminiDecoder{stream: stream{replyName: "a Gemini response", onDelta: onDelta}}
	if err := d.read(e, body, progress, d.event); err != nil {
		return Reply{Usage: geminiUsage(d.usage, e)}, err
	}
	return d.reply(d.calls.finish(), geminiUsage(d.usage, e)), nil
}

// event takes a chunk, or the list of all of them from a server that ignores alt=sse.
func (d *geminiDecoder) event(data string) error {
	for _, chunk := range gjson.Parse(data).Array() {
		if err := d.chunk(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (d *geminiDecoder) chunk(chunk gjson.Result) error {
	if err := gatewayError(chunk); err != nil {
		return err
	}
	// The counts are running totals. Vertex leaves them out of all but the last chunk.
	if usage := usageJSON(chunk.Get("usageMetadata").Raw); usage.count("promptTokenCount") > 0 {
		d.usage = usage
	}
	feedback := chunk.Get("promptFeedback")
	if reason := feedback.Get("blockReason").Str; reason != "" && !isUnspecified(reason) {
		return permanent(FailureContentFilter, "The provider blocked the prompt (%s). %s",
			reason, feedback.Get("blockReasonMessage").Str)
	}
	candidate := chunk.Get("candidates.0")
	for _, p := range candidate.Get("content.parts").Array() {
		if err := d.part(p); err != nil {
			return err
		}
	}
	return d.finishReply(candidate.Get("finishReason").Str, candidate.Get("finishMessage").Str)
}

// part ignores what is not text, a thought or a call, such as an image that the model has made.
func (d *geminiDecoder) part(p gjson.Result) error {
	signature := p.Get("thoughtSignature").Str
	if call := p.Get("functionCall"); call.IsObject() {
		return d.call(call, signature)
	}
	kind := session.TextPart
	if p.Get("thought").Bool() {
		kind = session.ReasoningPart
	}
	text := p.Get("text").Str
	// A signature may come with no text, after the text that it belongs to.
	opens := text != "" || kind == session.ReasoningPart && signature != ""
	if opens && kind != d.open.kind {
		if err := d.admitBlock(d.parts); err != nil {
			return err
		}
		d.parts++
		d.open = part{kind: kind}
	}
	var native json.RawMessage
	if signature != "" && d.parts > 0 {
		native = append(appendString(nil, `{"thoughtSignature":`, signature), '}')
	}
	return d.write(&d.open, text, native)
}

// call takes a call, which always comes whole.
func (d *geminiDecoder) call(f gjson.Result, signature string) error {
	if len(d.calls) == maxCalls {
		return tooManyCalls()
	}
	c := &call{
		id:        clip(f.Get("id").Str, maxLabel),
		name:      clip(f.Get("name").Str, maxLabel),
		arguments: []byte("{}"),
	}
	if args := f.Get("args"); args.Type != gjson.Null {
		c.arguments = []byte(args.Raw)
	}
	var members []string
	isRepeated := c.id != "" && slices.ContainsFunc(d.calls, func(other *call) bool { return other.id == c.id })
	if !isRepeated {
		members = append(members, string(appendString(nil, `"functionCallId":`, c.id)))
	}
	if signature != "" {
		members = append(members, string(appendString(nil, `"thoughtSignature":`, signature)))
	}
	c.native = "{" + strings.Join(members, ",") + "}"
	d.calls = append(d.calls, c)
	return d.grow(len(c.name) + len(c.arguments) + len(c.native))
}

func (d *geminiDecoder) finishReply(reason, message string) error {
	switch {
	case reason == "" || isUnspecified(reason):
		return nil
	case reason == "MISSING_THOUGHT_SIGNATURE":
		return permanent(FailureInvalidRequest, "The provider wants a thought signature that the history lacks. %s", message)
	case slices.Contains(unusableFinishes, reason):
		return transient(FailureInvalidOutput, "The model's reply could not be used (%s). %s", reason, message)
	}
	d.finish = reason
	d.complete = true
	return nil
}

// unusableFinishes are the finish reasons of a reply that the provider has thrown away or broken off.
// That seldom happens twice in a row.
var unusableFinishes = []string{
	"MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER",
}

func isUnspecified(enum string) bool { return strings.HasSuffix(enum, "_UNSPECIFIED") }

// geminiUsage turns the protocol's counts into ones that do not overlap.
func geminiUsage(f usageJSON, e *Endpoint) session.Usage {
	in := f.count("promptTokenCount") + f.count("toolUsePromptTokenCount")
	u := session.Usage{
		CacheRead: f.count("cachedContentTokenCount"),
		Reasoning: f.count("thoughtsTokenCount"),
		Output:    f.count("candidatesTokenCount"),
	}
	u.Input = max(in-u.CacheRead, 0)
	// The total decides whether the count of the candidates includes the thoughts.
	if total := f.count("totalTokenCount"); total > 0 {
		u.Output = max(total-in-u.Reasoning, 0)
	}
	u.Cost = f.bill(e, u)
	return u
}
