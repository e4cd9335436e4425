package model

import (
	"net/http"
	"slices"
	"strings"
)

// mediaWords match a provider's complaint about an image or a PDF.
var mediaWords = anyOf(`(?i)image|pdf|attachment|multi-?modal|base64|pixel|file_data|input_file|inline_?data|` +
	`\b(documents?|files?|vision|media|mime|png|jpe?g|gif|webp)(\b|_)`)

// vagueStatuses are those with which servers refuse an attachment without saying so. An
// error inside a stream has none, and a gateway gives 502 when the model's server crashes.
var vagueStatuses = []int{
	0, http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError, http.StatusBadGateway,
}

// SuspectsMedia reports whether an image or a PDF in the request may have caused e, and
// whether the provider has said as much.
func (e *Error) SuspectsMedia() (suspected, blamed bool) {
	f := &e.Failure
	// Vertex AI also answers 413 to a prompt that has too many tokens, however few its bytes.
	tooManyBytes := f.Status == http.StatusRequestEntityTooLarge && !strings.Contains(f.Message, "is too long")
	blamed = tooManyBytes || f.Status == http.StatusUnsupportedMediaType || mediaWords().MatchString(f.Message)
	switch f.Type {
	case FailureInvalidRequest, FailureContentFilter, FailureInternal:
		return blamed || slices.Contains(vagueStatuses, f.Status), blamed
	case FailureAuth: // A key may be good for text and not for images.
		blamed = blamed && f.Status == http.StatusForbidden
		return blamed, blamed
	case FailureContextOverflow:
		return blamed, blamed
	}
	return false, false
}

// HidesCut reports whether a reply with calls has reached e's output limit, whatever its
// finish reason says. Some servers, vLLM among them, say "tool_calls" once they have seen a call.
func (r Reply) HidesCut(e *Endpoint) bool {
	if len(r.Calls) == 0 {
		return false
	}
	if e.MaxOutput > 0 && r.Usage.Output+r.Usage.Reasoning == int64(e.MaxOutput) {
		return true
	}
	// Arguments that end inside a string were cut off, unless the model has only forgotten a quote.
	var last call
	arguments := strings.TrimSpace(r.Calls[len(r.Calls)-1].Arguments)
	last.write(arguments)
	return last.depth > 0 && last.quoted && !strings.HasSuffix(arguments, "}")
}
