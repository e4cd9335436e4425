package server

import (
	"net/http"
	"net/http/pprof"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/ops/observe"
	"github.com/troupe/troupe/internal/port"
)

// withOperator puts the operator's routes before the others, and the access log
// before them all.
func (s *Server) withOperator(o Options, log *zap.Logger, others http.Handler) http.Handler {
	inside := s.Host.Inside(port.Key{})
	inside.Hide(s.Password)

	// The command line is left out, since URLs in it may hold credentials.
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.Metrics.Handler(inside.Vitals))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	guarded := s.api.Guard(mux)

	var all http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" || strings.HasPrefix(r.URL.Path, "/debug/pprof/") {
			guarded.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
	if o.AccessLog {
		all = observe.AccessLog(log.Named("access"), inside.Redact, all)
	}
	return all
}
