package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// The types of failure that an attempt ends in.
const (
	FailureAuth            = "provider.auth"
	FailureContentFilter   = "provider.content-filter"
	FailureContextOverflow = "provider.context-overflow"
	FailureInternal        = "provider.internal"
	FailureInvalidOutput   = "provider.invalid-output"
	FailureInvalidRequest  = "provider.invalid-request"
	FailureOutputLimit     = "provider.output-limit"
	FailureQuota           = "provider.quota"
	FailureRateLimit       = "provider.rate-limit"
	FailureTimeout         = "provider.timeout"
	FailureTransport       = "provider.transport"
)

// maxErrorRead is how many bytes of a provider's error are examined.
const maxErrorRead = 64 << 10

// permanent returns a failure that another attempt would repeat.
func permanent(kind, format string, args ...any) *Error {
	return &Error{Failure: session.Failure{Type: kind, Message: fmt.Sprintf(format, args...)}}
}

// transient returns a failure that another attempt may not repeat.
func transient(kind, format string, args ...any) *Error {
	err := permanent(kind, format, args...)
	err.Retryable = true
	return err
}

// invalidRequest returns the failure in err if it says that the request is invalid, or else nil.
func invalidRequest(err error) *session.Failure {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Failure.Type != FailureInvalidRequest {
		return nil
	}
	return &e.Failure
}

// providerError classifies an error that the provider sent. The status is zero
// for an error inside a successful response.
func providerError(status int, retryAfterMs int64, body string) *Error {
	body = clip(body, maxErrorRead)
	message, labels, code := describe(body)
	status = cmp.Or(status, code)
	switch {
	case status/100 == 3:
		message = fmt.Sprintf("The provider answered with a redirect (%d); check its base URL", status)
	case message == "" && status == 0:
		message = "The provider reported an error and gave no reason"
	case message == "":
		message = fmt.Sprintf("The provider answered %d %s", status, http.StatusText(status))
	}
	if status != http.StatusPaymentRequired { // Spent credit may come with the time of the next refill.
		retryAfterMs = max(retryAfterMs, waitIn(body))
	}
	text := strings.ToLower(message + " " + labels)
	kind := classify(status, text, time.Duration(retryAfterMs)*time.Millisecond)
	if kind == FailureInvalidRequest && asksTooMuchOutput(text) {
		message += " (Lower the model's limit.output in the config.)"
	}
	return &Error{
		Failure: session.Failure{
			Type:         kind,
			Message:      message,
			Status:       status,
			Body:         body,
			RetryAfterMs: retryAfterMs,
		},
		Retryable: kind == FailureRateLimit || kind == FailureInternal || kind == FailureTimeout,
	}
}

// describe finds the message in an error body of any shape, the labels that
// help to classify it, and the HTTP status that it names, if any.
func describe(body string) (message, labels string, status int) {
	root := gjson.Parse(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	if !root.IsObject() {
		return plainText(cmp.Or(root.Str, body)), "", 0
	}
	node := root
	for _, path := range []string{"error", "choices.0.error", "errors.0"} {
		if inner := root.Get(path); inner.IsObject() {
			node = inner
			break
		}
	}
	message = cmp.Or(
		firstString(node, "message", "Message", "detail", "detail.message", "msg", "errors.0"),
		invalidField(node),
		firstString(root, "message", "error", "choices.0.error"),
		firstString(node, "code", "type"),
	)
	// OpenRouter's own message only says that the provider behind it failed.
	if raw := node.Get("metadata.raw").String(); raw != "" {
		message += ": " + cmp.Or(firstString(gjson.Parse(raw), "error.message", "message"), raw)
	}
	for _, key := range []string{"code", "status", "status_code", "type", "details"} {
		label := node.Get(key).String()
		labels += " " + label
		if n, err := strconv.Atoi(label); err == nil && n >= 400 && n < 600 {
			status = cmp.Or(status, n)
		}
	}
	return message, labels, status
}

// invalidField describes the first fault that a server written with Pydantic lists, or returns "".
// Its words alone do not say which field they are about.
func invalidField(node gjson.Result) string {
	fault := node.Get("[detail.0,message.detail.0,message.0].0")
	var path []string
	for _, key := range fault.Get("loc").Array() {
		path = append(path, key.String())
	}
	if path == nil {
		return fault.Get("msg").Str
	}
	return strings.Join(path, ".") + ": " + fault.Get("msg").Str
}

func firstString(node gjson.Result, paths ...string) string {
	for _, path := range paths {
		if s := node.Get(path).Str; s != "" {
			return s
		}
	}
	return ""
}

// plainText returns body, or only its title if it is a web page.
func plainText(body string) string {
	body = strings.TrimSpace(body)
	if !strings.HasPrefix(body, "<") {
		return body
	}
	for _, tag := range []string{"<title>", "<TITLE>", "<h1>"} {
		if _, rest, ok := strings.Cut(body, tag); ok {
			title, _, _ := strings.Cut(rest, "<")
			return strings.TrimSpace(title)
		}
	}
	return ""
}
