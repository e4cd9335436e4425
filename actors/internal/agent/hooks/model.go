package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// Owner is the session's owner on this node.
type Owner interface {
	// CheckOwner returns an error if the session has passed to another owner.
	CheckOwner() error
}

// ModelCall is one model call, with the plugins that may change it.
type ModelCall struct {
	// Plugins is nil if the directory has none.
	Plugins *plugins.Location
	Header  plugin.Request
	Owner   Owner
}

// Run passes e to the plugins that hook it for the call's provider.
func (c ModelCall) Run(ctx context.Context, e plugin.Event) error {
	return c.Plugins.Run(ctx, c.Header.Model.ProviderID, e)
}

// Intercept returns a copy of p that is sent through the plugins' HTTP hooks, with the
// options that they have set. If there are neither hooks nor options, it returns p itself.
func (c ModelCall) Intercept(p *model.Prompt, options map[string]json.RawMessage) *model.Prompt {
	if c.Plugins == nil {
		return p
	}
	hooked := c.Plugins.Has(
		(*plugin.ModelRequest)(nil),
		(*plugin.HTTPRequest)(nil),
		(*plugin.HTTPResponse)(nil),
		(*plugin.ProviderClient)(nil),
		(*plugin.ModelClient)(nil),
	)
	if !hooked && len(options) == 0 {
		return p
	}
	return &model.Prompt{
		System:      p.System,
		Tools:       p.Tools,
		NoCalls:     p.NoCalls,
		Headers:     p.Headers,
		Body:        p.Body,
		Interceptor: &model.Interceptor{Options: options, Endpoint: c.configure},
	}
}

// configure lets plugins change the endpoint and replace the transport.
func (c ModelCall) configure(ctx context.Context, e *model.Endpoint, base http.RoundTripper) (http.RoundTripper, error) {
	request := &plugin.ModelRequest{
		Request:       c.Header,
		BaseURL:       e.BaseURL,
		Headers:       e.Headers,
		HeaderTimeout: e.HeaderTimeout,
	}
	client := &plugin.ProviderClient{Request: c.Header, Transport: base}
	for _, event := range []plugin.Event{request, client, (*plugin.ModelClient)(client)} {
		if err := c.Run(ctx, event); err != nil {
			return nil, err
		}
		client.Transport = cmp.Or(client.Transport, base)
	}
	e.BaseURL = cmp.Or(request.BaseURL, e.BaseURL)
	e.Headers = request.Headers
	e.HeaderTimeout = request.HeaderTimeout
	return transport{call: c, next: client.Transport}, nil
}

// transport runs the hooks on an HTTP request and on its response.
type transport struct {
	call ModelCall
	next http.RoundTripper
}

func (t transport) RoundTrip(original *http.Request) (*http.Response, error) {
	ctx := original.Context()
	sending := &plugin.HTTPRequest{Request: t.call.Header, HTTP: original.Clone(ctx)}
	if err := t.call.Run(ctx, sending); err != nil {
		return nil, err
	}
	// Hooks take time, in which the session may have passed to another owner.
	if err := t.call.Owner.CheckOwner(); err != nil {
		return nil, err
	}
	req := cmp.Or(sending.HTTP, original).WithContext(ctx)
	if req.Host == original.URL.Host {
		req.Host = "" // The Host header then follows a changed URL.
	}
	return t.send(req)
}

// send turns a panic into an error, as for any hook: the next transport, and the response
// that it returns, may be a plugin's.
func (t transport) send(req *http.Request) (resp *http.Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			resp = nil
			err = fmt.Errorf("a plugin's client panicked: %.500v", fmt.Sprint(cause))
		}
	}()
	resp, err = t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	received := &plugin.HTTPResponse{Request: t.call.Header, HTTP: req, Response: resp}
	err = t.call.Run(req.Context(), received)
	resp = cmp.Or(received.Response, resp)
	if err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	return resp, nil
}
