package model

import (
	"slices"
	"strings"
)

// optionalFields are those that a request can do without.
var optionalFields = append([]string{cacheKeyField}, samplingFields...)

var (
	// unwantedWords say that a field is not wanted, as against a value that is out of range.
	unwantedWords = anyOf(`(?i)unsupported|unknown|unrecognized|unexpected|deprecated|extra.(inputs|forbidden)` +
		`|(not|n't) (be )?(support|allow|permit|accept)|cannot both|\bonly\b`)
	// signedReasoningWords match a provider's refusal of reasoning that it signed or encrypted.
	// That happens when the history before it has changed, or the account has.
	signedReasoningWords = anyOf("(?i)signature|thinking`? block|encrypted.content|reasoning_details|'rs_|type 'reasoning'")
)

// mend removes the cause of a refusal that every later turn of the session would meet too, and
// reports whether it could. Each cause can be removed only once, which bounds [Conversation.Stream].
func (c *Conversation) mend(err error) bool {
	refusal := invalidRequest(err)
	if refusal == nil {
		return false
	}
	field := c.refusedField(refusal.Message)
	e := *c.endpoint // Other conversations share it.
	switch {
	case field != "":
		c.refused = append(c.refused, field)
	case e.Quirks.Breakpoints && refusesField(refusal.Message, "cache_control"):
		e.Quirks.Breakpoints = false
		c.endpoint = &e
	case len(c.history.signed) > 0 && signedReasoningWords().MatchString(refusal.Message):
		c.history.dropSigned()
	case e.InferenceProfile != "" && strings.Contains(refusal.Message, "on-demand throughput"):
		e.Name = e.InferenceProfile // Bedrock has refused the model's bare id.
		e.InferenceProfile = ""
		c.endpoint = &e
	default:
		return false
	}
	return true
}

// refusedField returns an optional field that message is the first to refuse, or "".
func (c *Conversation) refusedField(message string) string {
	for _, field := range optionalFields {
		if !slices.Contains(c.refused, field) && refusesField(message, field) {
			return field
		}
	}
	return ""
}

func refusesField(message, field string) bool {
	return strings.Contains(message, field) && unwantedWords().MatchString(message)
}
