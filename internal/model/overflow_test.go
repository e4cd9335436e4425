package model

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/troupe/troupe/scripted"
)

func errorBody(message string) string { return fmt.Sprintf(`{"error":{"message":%q}}`, message) }

func TestOverflowInEveryWording(t *testing.T) {
	for _, message := range []string{
		"prompt is too long: 213462 tokens > 200000 maximum",
		"input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000",
		"Your input exceeds the context window of this model.",
		"Input tokens exceed the configured limit of 272000 tokens.",
		"The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
		"Request payload size exceeds the limit: 20971520 bytes.",
		"Input is too long for requested model.",
		"Input Tokens Exceeded: Number of input tokens exceeds maximum length.",
		"too many total text bytes: 9437184 > 9000000",
		"Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length",
		"This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
		"Please reduce the length of the messages or completion.",
		"This model's maximum context length is 128000 tokens. However, you requested 65535 output tokens.",
		"'max_tokens' is too large: 8000. This model's maximum context length is 32768 tokens and your request has 30000",
		"Input prompt (2716 tokens) is too long and exceeds limit of 2048",
		"The decoder prompt (length 5951) is longer than the maximum model length of 4096.",
		"request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
		"Trying to keep the first 9000 tokens when context the overflows. The model is loaded with context length of only 4096",
		"prompt too long; exceeded max context length by 100918 tokens",
		"prompt token count of 130000 exceeds the limit of 128000",
		"Requested input length 140000 exceeds maximum input length 131071",
		"Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9000 `inputs` tokens and 512 `max_new_tokens`",
		"Your request exceeded model token limit: 262144 (requested: 291351)",
		"Range of input length should be [1, 129024]",
		"too many tokens: total number of tokens in the prompt cannot exceed 4081",
		"Total tokens of image and text exceed max message tokens.",
		"The request is too large for the model's configured input limit",
		"tokens in request more than max tokens allowed",
		"Invalid request: total message size 5943865 exceeds limit 2097152",
		"The total number of tokens (140000) exceeds the limit of 128000",
		"Exceeded limit on max bytes to request body : 6291456",
		"max_tokens must be at least 1, got -1200.", "413 status code (no body)", "The context is full",
		"litellm.ContextWindowExceededError", "model_context_window_exceeded",
		"Prompt exceeds max length", "Prompt 超长", "Request Entity Too Large",
	} {
		for _, status := range []int{0, 400, 500} {
			if got := providerError(status, 0, errorBody(message)).Failure.Type; got != FailureContextOverflow {
				t.Errorf("%d %s: got %s", status, message, got)
			}
		}
	}
	for _, body := range []string{"", "<html><title>Refused</title></html>", errorBody("failed to parse request")} {
		wantFailure(t, providerError(413, 0, body), FailureContextOverflow, false, "")
	}
}

func TestWhatOnlySoundsLikeOverflow(t *testing.T) {
	for _, tc := range []struct {
		status        int
		message, kind string
	}{
		{429, "Tokens limit exceeded - too many tokens processed.", FailureRateLimit},
		{0, "Too many tokens, please wait before trying again.", FailureRateLimit},
		{400, "ThrottlingException: Too many tokens", FailureRateLimit},
		{413, "Rate limit reached on tokens per minute: Limit 6000, Used 5000", FailureRateLimit},
		{0, "This request would exceed the rate limit of 30,000 input tokens per minute. Reduce the prompt length", FailureRateLimit},
		{402, "Prompt tokens limit exceeded: 9000 > 4000. Add more credits", FailureQuota},
		{500, "context deadline exceeded", FailureInternal},
		{400, "Invalid 'tools': array too long. Expected an array with maximum length 128", FailureInvalidRequest},
		{429, "Request too large for the tokens left this minute. Please try again in 10s.", FailureRateLimit},
		{400, "Failed to load model. Try a smaller context length", FailureInvalidRequest},
		{500, "CUDA is out of memory; reduce the context size", FailureInternal},
		{503, "Service unavailable: too many tokens", FailureInternal},
		{400, "Unknown parameter: 'context_length'", FailureInvalidRequest},
		{400, "Invalid value for 'search_context_size'", FailureInvalidRequest},
		{400, "This model does not support the 1M context window beta", FailureInvalidRequest},
		{400, "image content too large", FailureInvalidRequest},
		{400, "image exceeds 5 MB maximum", FailureInvalidRequest},
	} {
		if got := providerError(tc.status, 0, errorBody(tc.message)).Failure.Type; got != tc.kind {
			t.Errorf("%s: got %s, want %s", tc.message, got, tc.kind)
		}
	}
	for _, message := range []string{
		"max_tokens is too large: 100000. This model supports at most 16384 completion tokens",
		"max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens",
		"`max_tokens` must be less than or equal to `8192`, the maximum value is less than the `context_window`",
		"too many tokens: max tokens must be less than or equal to 4096",
		"max_tokens=50000 cannot be greater than max_model_len=32768",
		"max_tokens (50000) exceeds the model's context length",
		"This model's maximum context length is 6048 tokens. However, you requested 6616 tokens (568 in the messages, 6048 in the completion).",
		"'max_completion_tokens' is too large: 32000. This model's maximum context length is 32768 tokens and your request has 900",
	} {
		wantFailure(t, providerError(400, 0, errorBody(message)), FailureInvalidRequest, false, "limit.output")
	}
}

func TestWaitInAnError(t *testing.T) {
	for body, want := range map[string]int64{
		errorBody("Quota exceeded. Please retry in 50.25s."):                        50250,
		errorBody("Please try again in 1m3.5s. Need more tokens?"):                  63500,
		errorBody("Please try again in 250ms."):                                     250,
		errorBody("Please retry after 6 seconds."):                                  6000,
		errorBody("Wait 1 minute and 30 seconds before retrying"):                   90000,
		errorBody("Your quota will reset after 34s."):                               34000,
		errorBody("Try again in a minute"):                                          60000,
		errorBody("Limit: 30 in 60s. Try again in a moment, or with 2 more models"): 0,
		`Slow down, retry in 2h`:                                                    7200000,

		`[{"error":{"message":"You exceeded your current quota","details":[{"retryDelay": "50s"}]}}]`: 50000,
		`{"error":{"message":"no","metadata":{"raw":"{\"retryDelay\":{\"seconds\":7}}"}}}`:            7000,
		`{"error":"no","retry_after":12}`:     12000,
		`{"error":"no","retry_after_ms":300}`: 300,
	} {
		for _, reply := range []scripted.Reply{
			{Status: 429, Body: body, Header: http.Header{"Retry-After": {"0"}}},
			{Status: 200, Body: event(fmt.Sprintf(`{"error":{"code":429,"message":%q}}`, body))},
		} {
			e := serve(t, func(*scripted.Request) scripted.Reply { return reply })
			f := wantFailure(t, ask(t, e, &Prompt{}, user("hi")), FailureRateLimit, true, "")
			if f.RetryAfterMs != want {
				t.Errorf("%d %s: got %d, want %d", reply.Status, body, f.RetryAfterMs, want)
			}
		}
	}
}

func TestWaitForTheLimitThatWasHit(t *testing.T) {
	const x = "X-Ratelimit-"
	for want, header := range map[int64]http.Header{
		90000: {x + "Reset-Requests": {"1m30s"}, x + "Remaining-Requests": {"0"}, x + "Reset-Tokens": {"2s"}, x + "Remaining-Tokens": {"9"}},
		2000:  {x + "Reset-Requests": {"9h"}, x + "Remaining-Requests": {"5"}, x + "Reset-Tokens": {"2s"}, x + "Remaining-Tokens": {"9"}},
		3000:  {x + "Reset-Tokens": {"6m"}, "Retry-After": {"3"}},
		7000:  {"Anthropic-Ratelimit-Tokens-Reset": {"2030-01-01T00:00:07Z"}},
		8000:  {x + "Reset": {"1893456008"}},
		9000:  {x + "Reset": {"1893456009000"}},
	} {
		header.Set("Date", "Tue, 01 Jan 2030 00:00:00 GMT")
		e := serve(t, func(*scripted.Request) scripted.Reply { return scripted.Reply{Status: 429, Header: header} })
		if f := wantFailure(t, ask(t, e, &Prompt{}, user("hi")), FailureRateLimit, true, ""); f.RetryAfterMs != want {
			t.Errorf("%v: got %d, want %d", header, f.RetryAfterMs, want)
		}
	}
}
