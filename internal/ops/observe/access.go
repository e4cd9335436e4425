package observe

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
)

// maxLoggedBytes bounds what a client can put in a field of the access log.
const maxLoggedBytes = 256

// AccessLog logs each request when its response ends. Text from the client is redacted before
// it is truncated, so that truncating cannot leave a part of a secret.
func AccessLog(log *zap.Logger, redact func(string) string, next http.Handler) http.Handler {
	clean := func(text string) string {
		text = redact(text)
		return text[:min(len(text), maxLoggedBytes)]
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		response := &recorder{ResponseWriter: w}
		defer func() { // Deferred, since a handler may abort with a panic.
			log.Info("request",
				zap.String("method", clean(r.Method)),
				zap.String("path", clean(withoutCode(r.URL.Path))),
				zap.Int("status", cmp.Or(response.status, http.StatusOK)),
				zap.Int64("bytes", response.bytes),
				zap.Duration("took", time.Since(start)),
				zap.String("client", r.RemoteAddr))
		}()
		next.ServeHTTP(response, r)
	})
}

// withoutCode cuts the secret from a pairing link's path.
func withoutCode(path string) string {
	const link = "/auth/connect/"
	if before, _, found := strings.Cut(path, link); found {
		return before + link + "[redacted]"
	}
	return path
}

// recorder notes the status and the size of a response.
type recorder struct {
	http.ResponseWriter
	status int
	bytes  int64
}

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(b []byte) (int, error) {
	n, err := r.ResponseWriter.Write(b)
	r.bytes += int64(n)
	return n, err
}

// Unwrap lets an [http.ResponseController] flush, and set deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
