package server

import (
	"net/http"
	"net/http/pprof"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/ops/observe"
)

// routes adds the operator's routes and the access log to the host's handler.
func (s *Server) routes(o Options, log *zap.Logger, api *httpapi.Server) http.Handler {
	ports := s.services.ports

	// The route for the command line is left out, since URLs in that may hold credentials.
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.services.metrics.Handler(ports.Vitals))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	operator := api.Guard(mux)

	all := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/metrics", strings.HasPrefix(path, "/debug/pprof/"):
			operator.ServeHTTP(w, r)
		case path == "/api/event":
			s.subscribers.Add(1)
			defer s.subscribers.Add(-1)
			api.ServeHTTP(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
	if o.AccessLog {
		return observe.AccessLog(log.Named("access"), ports.Redact, all)
	}
	return all
}
