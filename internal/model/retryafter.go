package model

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxRetryAfter only keeps the arithmetic safe. Callers set the real ceiling.
	maxRetryAfter = 365 * 24 * time.Hour
	// A number from these on is a Unix time, in seconds or in milliseconds, and not a wait.
	firstUnixSecond = 1e9
	firstUnixMilli  = 1e12
)

func boundWait(ms float64) int64 {
	if ms > 0 {
		return int64(min(ms, float64(maxRetryAfter.Milliseconds())))
	}
	return 0
}

// retryAfter returns the wait that h asks for, in milliseconds, or zero.
func retryAfter(h http.Header) int64 {
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms >= 0 {
		return boundWait(ms)
	}
	return headerWait(h, "Retry-After")
}

// headerWait reads a header that holds seconds, a duration or a time, as milliseconds from now.
func headerWait(h http.Header, name string) int64 {
	value := h.Get(name)
	now, err := http.ParseTime(h.Get("Date")) // The provider's clock may differ from ours.
	if err != nil {
		now = time.Now()
	}
	if n, err := strconv.ParseFloat(value, 64); err == nil {
		switch {
		case n >= firstUnixMilli:
			return boundWait(n - float64(now.UnixMilli()))
		case n >= firstUnixSecond:
			return boundWait(n*1000 - float64(now.UnixMilli()))
		}
		return boundWait(n * 1000)
	}
	if wait, err := time.ParseDuration(value); err == nil {
		return boundWait(float64(wait.Milliseconds()))
	}
	for _, layout := range []string{time.RFC1123, time.RFC1123Z, time.RFC850, time.ANSIC, time.RFC3339} {
		if when, err := time.Parse(layout, value); err == nil {
			return boundWait(float64(when.Sub(now).Milliseconds()))
		}
	}
	return 0
}

// addWait completes a failure with the wait that the response's headers ask for.
func (e *Error) addWait(h http.Header) *Error {
	f := &e.Failure
	f.RetryAfterMs = max(f.RetryAfterMs, retryAfter(h))
	if f.RetryAfterMs == 0 && f.Type == FailureRateLimit {
		f.RetryAfterMs = limitReset(h)
	}
	return e
}

// limitReset returns the milliseconds until the rate limit that was hit is lifted, by headers
// such as X-Ratelimit-Reset-Tokens. They list every limit, so it picks those that are used up.
// If none is, the request needed more tokens than were left.
func limitReset(h http.Header) int64 {
	var usedUp, tokens int64
	for name := range h {
		if !strings.Contains(name, "Ratelimit") || !strings.Contains(name, "Reset") {
			continue
		}
		wait := headerWait(h, name)
		remaining := h.Get(strings.Replace(name, "Reset", "Remaining", 1))
		switch {
		case remaining == "" || remaining == "0":
			usedUp = max(usedUp, wait)
		case strings.Contains(name, "Tokens") && (tokens == 0 || wait < tokens):
			tokens = wait
		}
	}
	return cmp.Or(usedUp, tokens)
}

const (
	waitNumber = `\d+(?:\.\d+)?`
	waitUnit   = `milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d`
	// fieldGap is what stands between a field's name and its value, also in JSON inside a JSON string.
	fieldGap = `[\\"]*\s*[:=][\s\\"]*`
)

// These patterns match lower-case text.
var (
	// waitPhrase matches "try again in 1m3.5s" and "wait 1 minute and 30 seconds".
	waitPhrase = anyOf(`(?:retry(?:ing)?|again|resets?|available|wait)(?: (?:in|after|for|about|at least|another))*:? ~?` +
		`((?:(?:` + waitNumber + ` ?|an? |one )(?:` + waitUnit + `)(?:,? and |,? )?)+)\b`)
	waitTerm = anyOf(`(` + waitNumber + `|\ban? |\bone ) ?(` + waitUnit + `)`)
	// waitField matches Google's "retryDelay":"50s", and fields such as "retry_after_ms":500.
	waitField = anyOf(`(?:retry[_-]?(?:after|delay|in)|resets?_(?:in|after)|resetdelay)[_-]?(ms|seconds)?` + fieldGap +
		`(?:\{[\s\\"]*seconds` + fieldGap + `)?((?:` + waitNumber + `(?:ms|s|m|h)?)+)`)
)

// waitIn returns the longest wait that an error's text asks for, in milliseconds, or zero.
func waitIn(text string) int64 {
	text = strings.ToLower(text)
	var ms float64
	if m := waitPhrase().FindStringSubmatch(text); m != nil {
		ms = sumTerms(m[1])
	}
	if m := waitField().FindStringSubmatch(text); m != nil {
		// A bare number has the unit in the field's name, or is seconds.
		ms = max(ms, sumTerms(m[2]+" "+cmp.Or(m[1], "s")))
	}
	return boundWait(ms)
}

// sumTerms adds up the amounts of time in text, in milliseconds.
func sumTerms(text string) (ms float64) {
	for _, term := range waitTerm().FindAllStringSubmatch(text, -1) {
		n, err := strconv.ParseFloat(term[1], 64)
		if err != nil {
			n = 1 // As in "a minute".
		}
		switch unit := term[2]; {
		case unit == "ms" || strings.HasPrefix(unit, "milli"):
			ms += n
		case unit[0] == 's':
			ms += n * 1000
		case unit[0] == 'm':
			ms += n * 60_000
		case unit[0] == 'h':
			ms += n * 3_600_000
		default:
			ms += n * 86_400_000
		}
	}
	return ms
}
