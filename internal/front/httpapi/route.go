package httpapi

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/base/connlimit"
)

// route is one row of the table from which both the mux and the OpenAPI document
// are made. To add one, write a handler and list it in its group.
type route struct {
	pattern string // as for [http.ServeMux]
	id      string // the OpenAPI operationId
	summary string
	rule    rule
	// in is the struct that [bind] fills.
	in reflect.Type
	// out is the type of the reply, or of each frame if the route streams.
	out     reflect.Type
	streams bool
	// download routes answer with a file.
	download bool
	// page routes answer a browser with a page or a redirect.
	page bool
	// upload routes take a file of any size, through [Server.withUpload].
	upload bool
	// admits says that the route puts its body in a session's inbox.
	admits bool
	// everywhere routes go to every node of a cluster.
	everywhere bool
	// longLived routes keep their connection for as long as the client likes.
	longLived bool
	serve     func(*Server, http.ResponseWriter, *http.Request) error
}

func routes() []route {
	return slices.Concat(
		infoRoutes(),
		signInRoutes(),
		pairRoutes(),
		browserRoutes(),
		sessionRoutes(),
		inboxRoutes(),
		executionRoutes(),
		messageRoutes(),
		permissionRoutes(),
		formRoutes(),
		eventRoutes(),
		troupeRoutes(),
		userRoutes(),
		removalRoutes(),
		auditRoutes(),
		budgetRoutes(),
		usageRoutes(),
		taskRoutes(),
		workspaceRoutes(),
		consoleRoutes(),
		clusterRoutes(),
		transferRoutes(),
		inputRoutes(),
		historyRoutes(),
		settingRoutes(),
		fileRoutes(),
		catalogRoutes(),
		modelRoutes(),
		credentialRoutes(),
		secretRoutes(),
		mcpRoutes(),
		projectRoutes(),
		vcsRoutes(),
		worktreeRoutes(),
		shellRoutes(),
		pluginRoutes(),
		scheduleRoutes(),
		absentRoutes(),
	)
}

// none is the input of a route that takes nothing.
type none struct{}

// jsonRoute makes a route that answers with JSON.
func jsonRoute[In, Out any](rule rule, pattern, id, summary string, f func(*Server, context.Context, In) (Out, error)) route {
	rt := rawRoute(rule, pattern, id, summary, func(s *Server, w http.ResponseWriter, r *http.Request, in In) error {
		if r.Method == http.MethodGet {
			return replyToRead(s, w, r, func(ctx context.Context) (Out, error) { return f(s, ctx, in) })
		}
		out, err := f(s, r.Context(), in)
		if err != nil {
			return err
		}
		bodyOf(r).release() // A slow reader of the reply must not hold the body's memory.
		return s.reply(w, http.StatusOK, out)
	})
	rt.out = reflect.TypeFor[Out]()
	return rt
}

// noContentRoute makes a route that answers 204.
func noContentRoute[In any](rule rule, pattern, id, summary string, f func(*Server, context.Context, In) error) route {
	return rawRoute(rule, pattern, id, summary, func(s *Server, w http.ResponseWriter, r *http.Request, in In) error {
		if err := f(s, r.Context(), in); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

// streamRoute makes a route that answers with server-sent events of type Frame. Until
// f calls [stream.start], its error is the reply.
func streamRoute[Frame, In any](rule rule, pattern, id, summary string, f func(*Server, *stream, In) error) route {
	rt := rawRoute(rule, pattern, id, summary, func(s *Server, w http.ResponseWriter, r *http.Request, in In) error {
		if s.lifetime.Err() != nil {
			return errClosing
		}
		out := s.newStream(w, r)
		defer out.close()
		err := f(s, out, in)
		if !out.started {
			return err
		}
		s.finishStream(out, r, err)
		return nil
	})
	rt.out = reflect.TypeFor[Frame]()
	rt.streams = true
	return longLived(rt)
}

// longLived marks a route that keeps its connection for as long as the client likes.
// Only so many are served at once, so that other requests still find a connection.
func longLived(rt route) route {
	rt.longLived = true
	serve := rt.serve
	rt.serve = func(s *Server, w http.ResponseWriter, r *http.Request) error {
		if err := connlimit.Hold(r.Context()); err != nil {
			w.Header().Set("Connection", "close")
			return err
		}
		return serve(s, w, r)
	}
	return rt
}

// rawRoute makes a route that binds its input, and leaves the reply to f.
func rawRoute[In any](rule rule, pattern, id, summary string, f func(*Server, http.ResponseWriter, *http.Request, In) error) route {
	params := sync.OnceValue(func() []param { return paramsOf(reflect.TypeFor[In]()) })
	serve := func(s *Server, w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := bind(r, params(), reflect.ValueOf(&in).Elem()); err != nil {
			return err
		}
		return f(s, w, r, in)
	}
	return route{rule: rule, pattern: pattern, id: id, summary: summary, in: reflect.TypeFor[In](), serve: serve}
}
