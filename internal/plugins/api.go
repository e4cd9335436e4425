package plugins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// attachTimeout is how long after the host's start a plugin's request waits for a server
// to attach its handler. A recovered turn can load plugins before the server is up.
const attachTimeout = 5 * time.Second

// api is the host's HTTP API, if it has one.
type api struct {
	deadline time.Time
	once     sync.Once
	attached chan struct{}
	handler  http.Handler
}

func (a *api) attach(h http.Handler) {
	a.once.Do(func() {
		a.handler = h
		close(a.attached)
	})
}

func (a *api) await(ctx context.Context) (http.Handler, error) {
	select {
	case <-a.attached:
	case <-time.After(time.Until(a.deadline)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-a.attached:
		return a.handler, nil
	default:
		return nil, errors.New("this host has no HTTP API: it is embedded in a program without a server")
	}
}

type fromPlugin struct{}

// FromPlugin reports whether ctx is that of a plugin's own request to the API.
func FromPlugin(ctx context.Context) bool { return callingPlugin(ctx) != nil }

// callingPlugin returns the location of the plugin whose request has ctx, or nil.
func callingPlugin(ctx context.Context) *Location {
	l, _ := ctx.Value(fromPlugin{}).(*Location)
	return l
}

// apiClient calls the API's handler directly. It works during clean-ups too.
type apiClient struct{ owner *generation }

func (c apiClient) RoundTrip(req *http.Request) (*http.Response, error) {
	l := c.owner.location
	ctx, err := l.asUser(req.Context())
	if err != nil {
		if req.Body != nil {
			req.Body.Close() // A RoundTripper must.
		}
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, fromPlugin{}, l))
	served := req.Clone(ctx)
	c.prepareForHandler(served)
	body, out := io.Pipe()
	w := &reply{header: http.Header{}, out: out, head: make(chan *http.Response, 1)}
	context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })
	failed := make(chan error, 1)
	go func() {
		defer cancel()
		defer served.Body.Close()
		handler, err := l.manager.api.await(ctx)
		if err == nil {
			err = catchPanic(func() error {
				handler.ServeHTTP(w, served)
				return nil
			})
		}
		if err == nil {
			w.WriteHeader(http.StatusOK)
		} else if !w.sent {
			failed <- err
		}
		out.CloseWithError(err)
	}()
	select {
	case err := <-failed:
		return nil, err
	case resp := <-w.head:
		stop := func() bool { return false }
		if resp.Header.Get("Content-Type") == "text/event-stream" {
			stop = context.AfterFunc(c.owner.ctx, cancel)
		}
		resp.Request = req
		resp.Body = replyBody{Reader: body, onClose: func() {
			stop()
			cancel()
		}}
		return resp, nil
	}
}

// prepareForHandler turns a client's request into one as a server would receive it.
func (c apiClient) prepareForHandler(req *http.Request) {
	req.RequestURI = req.URL.RequestURI()
	req.RemoteAddr = "plugin " + c.owner.ID
	if req.Body == nil {
		req.Body = http.NoBody
	} else if req.Body != http.NoBody && req.ContentLength == 0 {
		req.ContentLength = -1 // In a client's request, zero means that the length is unknown.
	}
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if req.Header.Get("X-Opencode-Directory") == "" {
		req.Header.Set("X-Opencode-Directory", url.PathEscape(c.owner.location.at.Directory))
	}
}

// reply is an [http.ResponseWriter] that feeds a response as it is written.
type reply struct {
	header http.Header
	out    *io.PipeWriter
	head   chan *http.Response
	sent   bool
}

func (w *reply) Header() http.Header { return w.header }

func (w *reply) WriteHeader(status int) {
	if !w.sent {
		w.sent = true
		w.head <- &http.Response{
			Status:        fmt.Sprint(status, " ", http.StatusText(status)),
			StatusCode:    status,
			Proto:         "HTTP/1.1",
			ProtoMajor:    1,
			ProtoMinor:    1,
			Header:        w.header.Clone(),
			ContentLength: -1,
		}
	}
}

func (w *reply) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.out.Write(p)
}

func (w *reply) Flush() { w.WriteHeader(http.StatusOK) }

type replyBody struct {
	io.Reader
	onClose func()
}

func (b replyBody) Close() error {
	b.onClose()
	return nil
}
