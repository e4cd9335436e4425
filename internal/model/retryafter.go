package model

import (
	"net/http"
	"strconv"
	"time"
)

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
