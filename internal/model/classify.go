package model

import (
	"net/http"
	"strings"
	"time"
)

// shortWait is the longest wait after which a quota counts as a rate limit.
const shortWait = 5 * time.Minute

// statusCancelled is what Google answers when it has given up a request itself.
const statusCancelled = 499

// Statuses alone mislead: llama.cpp reports an overflow as 500, and OpenAI a
// spent quota as 429. These are the providers' words for each cause.
var (
	quotaSpentWords = []string{
		"insufficient_quota", "insufficient credit", "insufficient balance", "credit balance", "out of credits",
		"billing_hard_limit", "billing_error", "spending limit", "perday", "per-day",
	}
	// Some providers call a limit that lifts within a minute a quota too.
	shortLimitWords = []string{
		"perminute", "per minute", "per_minute", "retry in", "retry after", "try again in", "check quota",
		"token_quota_exceeded", "per_base_model", "token rate limit",
	}
	filterWords = []string{
		"content_filter", "content_policy", "bio_policy", "policy_violation", "content management policy", "moderation",
	}
	rateWords = []string{
		"rate limit", "rate_limit", "rate-limit", "ratelimit", "too many requests", "resource_exhausted",
		"throttl", "too many tokens, please wait",
	}
	authWords           = []string{"api key", "api_key", "authentication", "unauthorized", "permission_error"}
	invalidRequestWords = []string{
		"invalid_", "invalid request", "image_", "badrequest", "bad request", "validation",
		"not found", "not_found", "does not exist", "not support", "unsupported",
	}
)

// classify returns the type of a failure with the given lower-case text, which asks for a wait or none.
func classify(status int, text string, wait time.Duration) string {
	says := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(text, word) {
				return true
			}
		}
		return false
	}
	liftsSoon := says(shortLimitWords...) || (wait > 0 && wait <= shortWait)
	mayHideRateLimit := status == 0 || status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge
	switch {
	case status == http.StatusUnauthorized, says("api_key_invalid"): // Google's status for a bad key is 400.
		return FailureAuth
	case status == http.StatusForbidden && says("quota project"): // Google's sign-in names no project to bill.
		return FailureAuth
	case overflows(status, text):
		return FailureContextOverflow
	case status == http.StatusPaymentRequired && wait > 0:
		return FailureRateLimit // OpenRouter's budget for requests in flight.
	case status == http.StatusPaymentRequired, says(quotaSpentWords...),
		status < 500 && says("quota", "usage limit") && !liftsSoon:
		return FailureQuota
	case status == http.StatusTooManyRequests, mayHideRateLimit && says(rateWords...), status == 0 && says("quota"):
		return FailureRateLimit
	case status < 500 && says(filterWords...):
		return FailureContentFilter
	case status == http.StatusForbidden, status == 0 && says(authWords...):
		return FailureAuth
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		return FailureTimeout
	case status == http.StatusConflict, status == http.StatusTooEarly, status == statusCancelled,
		status == http.StatusFailedDependency: // Bedrock's model has failed.
		return FailureInternal
	case status > 0 && status < 500, status == http.StatusNotImplemented, status == 0 && says(invalidRequestWords...):
		return FailureInvalidRequest
	default:
		return FailureInternal
	}
}
