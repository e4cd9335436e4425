package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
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

const (
	// maxErrorRead bounds what is looked at of a provider's error.
	maxErrorRead = 64 << 10
	// maxRetryAfter only keeps the arithmetic safe. Callers set the real ceiling.
	maxRetryAfter = 365 * 24 * time.Hour
)

func permanent(kind, format string, args ...any) *Error {
	return &Error{Failure: session.Failure{Type: kind, Message: fmt.Sprintf(format, args...)}}
}

func passing(kind, format string, args ...any) *Error {
	err := permanent(kind, format, args...)
	err.Passing = true
	return err
}

// reported interprets an error in the provider's own words. The status is zero
// for an error inside a successful response.
func reported(status int, retryAfterMs int64, body string) *Error {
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
	kind := classify(status, strings.ToLower(message+" "+labels), retryAfterMs > 0)
	return &Error{
		Failure: session.Failure{Type: kind, Message: message, Status: status, Body: body, RetryAfterMs: retryAfterMs},
		Passing: kind == FailureRateLimit || kind == FailureInternal || kind == FailureTimeout,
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
	message = cmp.Or(firstString(node, "message", "detail", "detail.message", "detail.0.msg", "msg", "errors.0"),
		firstString(root, "message", "error", "choices.0.error"), firstString(node, "code", "type"))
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

func firstString(node gjson.Result, paths ...string) string {
	for _, path := range paths {
		if s := node.Get(path).Str; s != "" {
			return s
		}
	}
	return ""
}

// plainText returns text as it is, and of a web page only the title.
func plainText(body string) string {
	if body = strings.TrimSpace(body); !strings.HasPrefix(body, "<") {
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

// Statuses alone mislead: llama.cpp reports an overflow as 500, and OpenAI a
// spent quota as 429. These are the providers' words for each cause.
var (
	overflowWords = []string{
		"context_length_exceeded", "context length", "context size", "context window", "exceed_context",
		"prompt is too long", "input is too long", "maximum model length", "maximum prompt length",
		"input token count", "request too large", "request_too_large", "context limit",
	}
	spentWords = []string{
		"insufficient_quota", "insufficient credit", "insufficient balance", "credit balance", "out of credits",
		"billing_hard_limit", "billing_error", "spending limit", "perday", "per-day",
	}
	// Some providers call a limit that lifts within a minute a quota too.
	briefWords  = []string{"perminute", "per minute", "per_minute", "retry in", "retry after", "try again in", "check quota"}
	filterWords = []string{"content_filter", "content_policy", "bio_policy", "policy_violation", "content management policy", "moderation"}
	rateWords   = []string{"rate limit", "rate_limit", "rate-limit", "ratelimit", "too many requests", "resource_exhausted"}
	authWords   = []string{"api key", "api_key", "authentication", "unauthorized", "permission_error"}
	wrongWords  = []string{
		"invalid_", "invalid request", "image_", "badrequest", "bad request", "validation",
		"not found", "not_found", "does not exist", "not support", "unsupported",
	}
)

// classify returns the type of a failure with the given lower-case text.
func classify(status int, text string, toldToRetry bool) string {
	says := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(text, word) {
				return true
			}
		}
		return false
	}
	switch {
	case status == http.StatusUnauthorized:
		return FailureAuth
	case says(overflowWords...) && (status != http.StatusTooManyRequests || says("request too large")):
		return FailureContextOverflow
	case status == http.StatusPaymentRequired && toldToRetry:
		return FailureRateLimit // OpenRouter's budget for requests in flight.
	case status == http.StatusPaymentRequired, says(spentWords...),
		status < 500 && says("quota", "usage limit") && !says(briefWords...):
		return FailureQuota
	case status == http.StatusTooManyRequests, status == 0 && (says(rateWords...) || says("quota")):
		return FailureRateLimit
	case status < 500 && says(filterWords...):
		return FailureContentFilter
	case status == http.StatusForbidden, status == 0 && says(authWords...):
		return FailureAuth
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		return FailureTimeout
	case status == http.StatusConflict, status == http.StatusTooEarly:
		return FailureInternal
	case status > 0 && status < 500, status == http.StatusNotImplemented, status == 0 && says(wrongWords...):
		return FailureInvalidRequest
	default:
		return FailureInternal
	}
}

// sealWords are how providers refuse reasoning that they signed or encrypted:
// what came before it has changed, or the account has.
var sealWords = regexp.MustCompile("(?i)signature|thinking`? block|encrypted.content|'rs_|type 'reasoning'")

func refusesSeal(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Failure.Type == FailureInvalidRequest && sealWords.MatchString(e.Failure.Message)
}

// retryAfter returns the wait that h asks for, in milliseconds, or zero.
func retryAfter(h http.Header) int64 {
	bound := func(ms float64) int64 { return int64(min(max(ms, 0), float64(maxRetryAfter.Milliseconds()))) }
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms >= 0 {
		return bound(ms)
	}
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return bound(seconds * 1000)
	}
	if wait, err := time.ParseDuration(value); err == nil {
		return bound(float64(wait.Milliseconds()))
	}
	for _, layout := range []string{time.RFC1123, time.RFC1123Z, time.RFC850, time.ANSIC, time.RFC3339} {
		if when, err := time.Parse(layout, value); err == nil {
			now, err := http.ParseTime(h.Get("Date")) // The provider's clock may differ from ours.
			if err != nil {
				now = time.Now()
			}
			return bound(float64(when.Sub(now).Milliseconds()))
		}
	}
	return 0
}
