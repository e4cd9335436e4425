package uplink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/troupe/troupe/internal/relay/wire"
)

// maxReplyBytes bounds what is read of an answer to an HTTP request.
const maxReplyBytes = 64 << 10

// client makes requests to the relay. It alone holds the token.
type client struct {
	base     string
	token    string
	http     *http.Client
	redactor *strings.Replacer // removes the token from a text
}

func newClient(base, token string) *client {
	return &client{
		base:     base,
		token:    token,
		redactor: strings.NewReplacer(token, "[redacted]", url.QueryEscape(token), "[redacted]"),
		http: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: wire.SilenceTimeout},
			// A redirect would take the token elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// scrub returns err without the token, which a URL or the relay may have put there.
func (c *client) scrub(err error) error { return errors.New(c.redactor.Replace(err.Error())) }

func (c *client) dial(ctx context.Context, connectionID string) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	query := url.Values{"token": {c.token}, "connectionId": {connectionID}}
	options := &websocket.DialOptions{HTTPClient: c.http}
	//nolint:bodyclose // Dial closes the body.
	socket, response, err := websocket.Dial(ctx, c.base+wire.PathHost+"?"+query.Encode(), options)
	switch {
	case err == nil:
		socket.SetReadLimit(2 * wire.MaxFrameBytes) // The relay adds to a viewer's frame.
		return socket, nil
	case response != nil && response.StatusCode == http.StatusUnauthorized:
		return nil, errors.New("the relay refuses the token in TROUPE_RELAY_TOKEN")
	}
	return nil, c.scrub(err)
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the relay answered %d %.200q", r.status, r.reason)
}

// statusOf returns the status that err stands for, or 0 if no answer came.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// isPermanent reports whether err is a refusal that a retry would only repeat.
func isPermanent(err error) bool {
	switch status := statusOf(err); status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusRequestTimeout,
		http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	default:
		return status >= http.StatusBadRequest && status < http.StatusInternalServerError
	}
}

// post sends body to a path of the relay, and reads the answer into result unless
// that is nil.
func (c *client) post(ctx context.Context, path string, body, result any) error {
	return c.do(ctx, http.MethodPost, path, wire.JSON(body), result)
}

func (c *client) do(ctx context.Context, method, path string, body []byte, result any) error {
	if !strings.HasPrefix(path, "/") { // Appended to the base, anything else could change the host's name.
		return c.scrub(fmt.Errorf("the relay names %.200q, which is not a path", path))
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return c.scrub(err)
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return c.scrub(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode != http.StatusOK {
		var failure wire.Failure
		_ = json.Unmarshal(text, &failure) // A proxy's error page is not JSON, and leaves the reason empty.
		return &refusal{status: response.StatusCode, reason: c.redactor.Replace(failure.Error)}
	}
	if err == nil && result != nil {
		err = json.Unmarshal(text, result)
	}
	if err != nil {
		return c.scrub(fmt.Errorf("read the relay's answer: %w", err))
	}
	return nil
}
