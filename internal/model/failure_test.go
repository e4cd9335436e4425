package model

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func wantFailure(t *testing.T, err error, kind string, passing bool, message string) session.Failure {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want %s", err, kind)
	}
	if e.Failure.Type != kind || e.Retryable != passing || !strings.Contains(e.Failure.Message, message) {
		t.Errorf("got %+v, want %s, passing %v, saying %q", *e, kind, passing, message)
	}
	return e.Failure
}

var failures = []struct {
	name    string
	status  int
	body    string
	kind    string
	passing bool
	message string
}{
	{"400", 400, `{"error":{"message":"Bad request"}}`, FailureInvalidRequest, false, "Bad request"},
	{"401", 401, `{"error":"who?"}`, FailureAuth, false, "who?"},
	{"400 for a bad key", 400, `{"error":{"message":"API key not valid.","status":"INVALID_ARGUMENT","details":[{"reason":"API_KEY_INVALID"}]}}`, FailureAuth, false, "not valid"},
	{"429 of Vertex AI", 429, `{"error":{"message":"Quota exceeded for aiplatform.googleapis.com/online_prediction_requests_per_base_model"}}`, FailureRateLimit, true, "Quota"},
	{"499", 499, `{"error":{"message":"The operation was cancelled."}}`, FailureInternal, true, "cancelled"},
	{"402", 402, `{"error":{"message":"pay"}}`, FailureQuota, false, "pay"},
	{"429 usage limit by the minute", 429, `{"error":{"message":"usage limit of 60 requests per minute"}}`, FailureRateLimit, true, "usage limit"},
	{"403 moderation", 403, `{"error":{"message":"flagged by moderation"}}`, FailureContentFilter, false, "flagged"},
	{"404 text", 404, "404 page\n\x1bnot found\n", FailureInvalidRequest, false, "404 page not found"},
	{"408", 408, ``, FailureTimeout, true, "408 Request Timeout"},
	{"422 detail", 422, `{"detail":[{"msg":"field required"}]}`, FailureInvalidRequest, false, "field required"},
	{"422 of Mistral", 422, `{"message":{"detail":[{"loc":["body","seed"],"msg":"Extra inputs"}]},"type":"invalid_request_error"}`, FailureInvalidRequest, false, "body.seed: Extra inputs"},
	{"424 of Bedrock", 424, `{"message":"Try your request again."}`, FailureInternal, true, "again"},
	{"403 of Vertex AI", 403, `{"error":{"message":"The API requires a quota project"}}`, FailureAuth, false, "project"},
	{"429 of Azure", 429, `{"error":{"message":"Requests have exceeded token rate limit. See /oai/quotaincrease"}}`, FailureRateLimit, true, "exceeded"},
	{"429", 429, `{"error":{"message":"Rate limit reached"}}`, FailureRateLimit, true, "Rate limit reached"},
	{"429 spent", 429, `{"error":{"message":"no","code":"insufficient_quota"}}`, FailureQuota, false, "no"},
	{"429 spent in words", 429, `Monthly quota exceeded`, FailureQuota, false, "Monthly"},
	{"429 quota of a minute", 429, `[{"error":{"message":"You exceeded your current quota","details":[{"quotaId":"TokensPerMinute"}]}}]`, FailureRateLimit, true, "exceeded"},
	{"429 that never fits", 429, `{"error":{"message":"Request too large for m on tokens per min"}}`, FailureContextOverflow, false, "too large"},
	{"502 page", 502, "<html><head><title>Bad gateway</title></head></html>", FailureInternal, true, "Bad gateway"},
	{"redirect", 307, ``, FailureInvalidRequest, false, "base URL"},
	{"upstream", 400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"message\":\"prompt is too long\"}}"}}}`, FailureContextOverflow, false, "error: prompt is too long"},
	{"overflow by code", 400, `{"error":{"message":"big","code":"context_length_exceeded"}}`, FailureContextOverflow, false, "big"},
	{"overflow as 500", 500, `{"error":{"code":500,"message":"Context size has been exceeded."}}`, FailureContextOverflow, false, "exceeded"},

	{"200 with an error", 200, `{"error":{"message":"down","code":503}}`, FailureInternal, true, "down"},
	{"200 with a string", 200, `{"error":"model 'm' not found"}`, FailureInvalidRequest, false, "not found"},
	{"200 with a detail", 200, `{"detail":"Invalid API key"}`, FailureAuth, false, "Invalid API key"},
	{"200 page", 200, "<!doctype html>\n<title>Sign in</title>", FailureInvalidOutput, false, "Sign in"},
	{"200 other JSON", 200, `{"ok":true}`, FailureInvalidOutput, false, "not a chat completion"},
	{"object in stream", 200, say("a") + event(`{"error":{"message":"slow","code":"429"}}`), FailureRateLimit, true, "slow"},
	{"string in stream", 200, event(`{"error":"runner crashed"}`) + done, FailureInternal, true, "runner crashed"},
	{"flat in stream", 200, event(`{"object":"error","message":"bad","type":"BadRequestError"}`), FailureInvalidRequest, false, "bad"},
	{"in a choice", 200, event(`{"choices":[{"error":{"message":"gone","code":502},"finish_reason":"stop"}]}`), FailureInternal, true, "gone"},
	{"after the finish", 200, finish("stop") + event(`{"error":"late"}`), FailureInternal, true, "late"},
	{"error event", 200, "event: error\ndata: overloaded\n\n", FailureInternal, true, "overloaded"},
	{"error field", 200, "error: {\"code\":400,\"message\":\"bad\"}\n\n" + done, FailureInvalidRequest, false, "bad"},
	{"bare in stream", 200, say("a") + "[{\n\"error\": {\"message\":\"bad\",\"code\":400}\n}]", FailureInvalidRequest, false, "bad"},
	{"finish error", 200, say("a") + finish("error") + done, FailureInternal, true, "no reason"},
	{"not JSON", 200, event(`{"choices":[{"del`) + finish("stop"), FailureInvalidOutput, true, "not JSON"},

	{"no body", 200, ``, FailureInvalidOutput, true, "no finish reason"},
	{"no finish", 200, say("a") + done, FailureInvalidOutput, true, "no finish reason"},
	{"half a call", 200, piece(idA, "f", `{"a":`), FailureInvalidOutput, true, "no finish reason"},
	{"half a call after a finish", 200, finish("stop") + piece(idA, "f", `{"a":`), FailureInvalidOutput, true, "no finish reason"},
	{"half an event", 200, `data: {"choices":[{"delta":{"con`, FailureInvalidOutput, true, "no finish reason"},
	{"half a completion", 200, `{"choices":[{"message":{"con`, FailureInvalidOutput, true, "no finish reason"},
}

func TestFailures(t *testing.T) {
	for _, tc := range failures {
		t.Run(tc.name, func(t *testing.T) {
			asked := 0
			e := serve(t, func(*scripted.Request) scripted.Reply {
				asked++
				return scripted.Reply{Status: tc.status, Body: tc.body, Header: http.Header{"Location": {"/v2/chat/completions"}}}
			})
			err := ask(t, e, &Prompt{}, user("hi"))
			f := wantFailure(t, err, tc.kind, tc.passing, tc.message)
			if asked != 1 || tc.status != 200 && (f.Status != tc.status || f.Body != tc.body) {
				t.Errorf("got %+v after %d requests", f, asked)
			}
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for _, tc := range []struct {
		value, ms string
		want      int64
	}{
		{"0", "", 0}, {"2", "", 2000}, {"1.5", "", 1500}, {"86400", "", 86400000}, {"1m30s", "", 90000},
		{"junk", "", 0}, {"-5", "", 0}, {"NaN", "NaN", 0}, {"1e300", "", maxRetryAfter.Milliseconds()},
		{"2", "250.5", 250}, {"2", "junk", 2000},
		{"Sun, 06 Nov 1994 08:00:07 GMT", "", 7000}, {"Sunday, 06-Nov-94 08:00:07 GMT", "", 7000},
		{"Sun Nov  6 08:00:07 1994", "", 7000}, {"Sun, 06 Nov 1994 07:00:00 GMT", "", 0},
	} {
		header := http.Header{"Retry-After": {tc.value}, "Retry-After-Ms": {tc.ms}, "Date": {"Sun, 06 Nov 1994 08:00:00 GMT"}}
		e := serve(t, func(*scripted.Request) scripted.Reply { return scripted.Reply{Status: 429, Header: header} })
		err := ask(t, e, &Prompt{}, user("hi"))
		if f := wantFailure(t, err, FailureRateLimit, true, ""); f.RetryAfterMs != tc.want {
			t.Errorf("%q, %q: got %d, want %d", tc.value, tc.ms, f.RetryAfterMs, tc.want)
		}
	}
}

func TestFailuresHoldNoSecrets(t *testing.T) {
	const key = "sk-SECRET/and+more"
	for _, reply := range []scripted.Reply{
		{Status: 401, Body: `{"error":{"message":"Incorrect key ` + key + `"}}`},
		{Status: 401, Body: `{"error":"sk-SECRET\/and\u002Bmore"}`},
		{Status: 401, Body: url.QueryEscape(key)},
		{Status: 401, Body: "header-SECRET"},
		{Status: 500, Body: strings.Repeat("é", maxFailureBody/2-5) + key + strings.Repeat("é", maxErrorRead)},
		{Status: 200, Body: event(`{"error":"` + key + `"}`)},
		{Status: 200, Body: event(key)},
		{Status: 200, Body: key},
	} {
		e := serve(t, func(*scripted.Request) scripted.Reply { return reply })
		e.APIKey, e.Headers = key, map[string]string{"X-Api-Key": "header-SECRET"}
		err := ask(t, e, &Prompt{}, user("hi"))
		failure, ok := errors.AsType[*Error](err)
		if !ok {
			t.Fatalf("got %v", err)
		}
		f := failure.Failure
		if all := f.Message + f.Body; strings.Contains(all, "SECRET") || !strings.Contains(all, "[redacted]") ||
			!utf8.ValidString(all) || len(f.Body) > maxFailureBody || len(f.Message) > maxFailureMessage {
			t.Errorf("got %+v", f)
		}
	}
	if got := scrub(permanent("", "bad key k"), &Endpoint{APIKey: "k"}).Error(); got != "bad key [redacted]" {
		t.Errorf("with a short key: %q", got)
	}
}
