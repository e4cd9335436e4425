package observe

import (
	"cmp"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// maxLoggedBytes bounds what a client can put in a field of the access log.
const maxLoggedBytes = 256

// AccessLog logs each request when its answer ends. What a client has chosen
// passes through redact before it is cut, so that a cut leaves no part of a secret.
func AccessLog(log *zap.Logger, redact func(string) string, next http.Handler) http.Handler {
	shown := func(text string) string {
		text = redact(text)
		return text[:min(len(text), maxLoggedBytes)]
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, answer := time.Now(), &answer{ResponseWriter: w}
		defer func() { // A handler may abort by a panic.
			log.Info("request", zap.String("method", shown(r.Method)), zap.String("path", shown(r.URL.Path)),
				zap.Int("status", cmp.Or(answer.status, http.StatusOK)), zap.Int64("bytes", answer.bytes),
				zap.Duration("took", time.Since(start)), zap.String("client", r.RemoteAddr))
		}()
		next.ServeHTTP(answer, r)
	})
}

type answer struct {
	http.ResponseWriter
	status int
	bytes  int64
}

func (a *answer) WriteHeader(status int) {
	a.status = cmp.Or(a.status, status)
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(b []byte) (int, error) {
	n, err := a.ResponseWriter.Write(b)
	a.bytes += int64(n)
	return n, err
}

// Unwrap lets an [http.ResponseController] flush, and set deadlines.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
