package model

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/textproto"
)

// An Interceptor lets a caller, such as a plugin's hook, change a model call before it is sent.
type Interceptor struct {
	// Options are generation settings by their neutral names. Any other name is
	// sent as a field of the request.
	Options map[string]json.RawMessage
	// Endpoint changes a copy of the endpoint, which has maps of its own. It returns
	// the transport to send with, given the client's.
	Endpoint func(ctx context.Context, e *Endpoint, transport http.RoundTripper) (http.RoundTripper, error)
}

var optionFields = map[string]string{
	"topP":             "top_p",
	"topK":             "top_k",
	"frequencyPenalty": "frequency_penalty",
	"presencePenalty":  "presence_penalty",
}

// apply returns the client and the endpoint for the model call, as ic changes them. ic may be nil.
func (ic *Interceptor) apply(ctx context.Context, c *Client, e *Endpoint) (*Client, *Endpoint, error) {
	if ic == nil {
		return c, e, nil
	}
	own := *e
	own.Headers = map[string]string{}
	own.Body = map[string]json.RawMessage{}
	maps.Copy(own.Body, e.Body)
	for name, value := range e.Headers {
		own.Headers[textproto.CanonicalMIMEHeaderKey(name)] = value
	}
	for name, value := range ic.Options {
		switch {
		case name == "maxTokens":
			_ = json.Unmarshal(value, &own.MaxOutput) // A value that is not a number is ignored.
		case name == "stop" && e.Protocol == Messages:
			own.Body["stop_sequences"] = value
		default:
			own.Body[cmp.Or(optionFields[name], name)] = value
		}
	}
	client := *c
	if e.Credentials != nil {
		client.http.Transport = reauthorizer{c.http.Transport}
	}
	var err error
	client.http.Transport, err = ic.Endpoint(ctx, &own, client.http.Transport)
	return &client, &own, err
}
