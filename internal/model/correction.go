package model

import (
	"errors"
	"net/http"
	"strings"
)

// This file reads the refusals that show an Endpoint to be wrong about its server. Whoever
// made the Endpoint corrects it. Those that a Conversation can get round are in mend.go.

// A server that stands in for OpenAI may have Responses, chat completions or both,
// and only a request finds out which. These patterns match lower-case text.
var (
	noResponsesWords = anyOf(`not implemented`, `(unexpected|unknown|unsupported) (endpoint|route|path|url)`,
		`(not support|unsupported|no route|not found|invalid url).{0,40}(/responses|responses (api|endpoint))`,
		`(/responses|responses (api|endpoint)).{0,40}(not (supported|found|available|enabled)|unsupported)`,
		// Some take any request for one of chat completions, and miss its messages.
		`\bmessages\b.{0,30}(required|missing)`, `(missing|required).{0,30}\bmessages\b`)
	noChatWords  = anyOf(`/responses`, `responses api`)
	noModelWords = anyOf(`model[^,:{]{0,80}(not[ _]found|not exist)`, `(unknown|no such|invalid) model`)
)

// WrongProtocol reports whether err says that e's protocol was guessed wrongly.
func (e *Endpoint) WrongProtocol(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	if !ok || !e.Guessed {
		return false
	}
	text := strings.ToLower(failed.Failure.Message + " " + failed.Failure.Body)
	switch failed.Failure.Status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if !noModelWords().MatchString(text) { // An unknown model is a 404 too.
			return true
		}
	}
	if e.Protocol == Chat {
		return noChatWords().MatchString(text)
	}
	return noResponsesWords().MatchString(text) && !strings.Contains(text, "parameter")
}

// explainGuess names the way out of a failure that a wrong guess may have caused.
func (e *Endpoint) explainGuess(err *Error) *Error {
	f := &err.Failure
	// A gateway may answer 403 to a route that it does not list.
	isRefusal := f.Type == FailureInvalidRequest || f.Type == FailureInvalidOutput || f.Status == http.StatusForbidden
	switch {
	case f.Status == http.StatusNotFound && e.WrongProtocol(err):
		// The user sees this only if the other protocol's route is missing too.
		f.Message += " (Check the base URL, which usually ends in /v1.)"
	case e.Guessed && e.Protocol == Responses && isRefusal:
		f.Message += ` (If the server has only chat completions, set providers.` + e.Ref.Provider + `.package to "openai/chat".)`
	}
	return err
}

// missingWords say that a field is absent from a message that needs it.
var missingWords = anyOf(`(?i)missing|must be passed back`)

// LacksReasoning reports whether err asks for the quirk NeedsReasoning, which e does not have.
func (e *Endpoint) LacksReasoning(err error) bool {
	refusal := invalidRequest(err)
	if refusal == nil || e.Protocol != Chat || e.Quirks.NeedsReasoning {
		return false
	}
	return strings.Contains(refusal.Message, ReasoningContent) && missingWords().MatchString(refusal.Message)
}

// toolLimit matches the providers' refusals of too many tools. One group holds the limit.
var toolLimit = anyOf(
	`(?i)\b(?:tools|functions)['"]? ?: (?:array too long\D+|maximum number of items is )(\d+)`,
	`(?:at most|maximum of|more than|up to) (\d+) (?:function|tool)(?:s| declarations)`,
	`(?i)(?:number of|too many) (?:tools|functions).{0,40}?(?:exceeds|max\w*|limit)\D{1,20}(\d+)`,
	`\d+ tools have been provided but the maximum is (\d+)`,
)

// MaxTools returns how many tools a provider takes, if err is its refusal of more, and else 0.
func MaxTools(err error) int {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Retryable {
		return 0
	}
	return firstNumber(toolLimit(), refusal.Failure.Message)
}
