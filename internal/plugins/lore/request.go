package lore

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/troupe/troupe/plugin"
)

const (
	extraHeadersVariable = "LORE_UPSTREAM_EXTRA_HEADERS"
	upstreamHeader       = "X-Lore-Upstream-Url"

	// The gateway's endpoints, one for each protocol.
	messages  = "/messages"
	chat      = "/chat/completions"
	responses = "/responses"
	gemini    = "/v1beta/models/"
)

// addHeaders tells the gateway which session, agent and project a request belongs to.
func (l *lore) addHeaders(ctx context.Context, h plugin.Host, e *plugin.HTTPRequest, g *gateway) {
	header := e.HTTP.Header
	for line := range strings.Lines(l.getenv(extraHeadersVariable)) {
		name, value, ok := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		if ok && httpguts.ValidHeaderFieldName(name) && !reserved(name) {
			setHeader(header, name, strings.TrimSpace(value))
		}
	}
	setHeader(header, "X-Lore-Session-Id", e.SessionID)
	setHeader(header, "X-Lore-Agent", e.Agent)
	setHeader(header, "X-Lore-Provider", e.Model.ProviderID)
	setHeader(header, "X-Parent-Session-Id", l.parentOf(ctx, h, e.SessionID))
	p := l.projectOf(ctx, h)
	setHeader(header, "X-Lore-Project", p.path)
	setHeader(header, "X-Lore-Git-Remote", p.remote)
	if g.remote {
		setHeader(header, "X-Lore-Gateway-Token", l.getenv("LORE_GATEWAY_AUTH_TOKEN"))
	}
}

func reserved(name string) bool {
	name = strings.ToLower(name)
	isCredential := slices.Contains([]string{"authorization", "x-api-key", "x-goog-api-key"}, name)
	return isCredential || strings.HasPrefix(name, "x-lore-")
}

// setHeader replaces a header. It removes the header if value is empty, or would fail the request.
func setHeader(header http.Header, name, value string) {
	header.Del(name)
	if value != "" && httpguts.ValidHeaderFieldValue(value) {
		header.Set(name, value)
	}
}

// hasEndpoint reports whether the gateway can read a call of u. It cannot read those that
// Bedrock and Vertex AI take in forms of their own.
func hasEndpoint(u *url.URL) bool {
	if strings.HasSuffix(u.Path, ":streamGenerateContent") {
		return strings.Contains(u.Path, gemini)
	}
	return !strings.HasSuffix(u.Path, "/converse-stream") && !strings.HasSuffix(u.Path, ":streamRawPredict")
}

// reroute aims a request at the gateway, and tells it where the request was going.
func (l *lore) reroute(e *plugin.HTTPRequest, g *gateway) {
	r := e.HTTP
	from := r.URL
	upstream := cmp.Or(r.Header.Get(upstreamHeader), l.upstreamOf(e.Model.ProviderID))
	if g.serves(from) {
		setHeader(r.Header, upstreamHeader, upstream)
		return
	}
	base, endpoint := split(r)
	setHeader(r.Header, upstreamHeader, cmp.Or(upstream, origin(from)+base))
	setHeader(r.Header, "X-Lore-Upstream-Path", from.RequestURI())
	if password, _ := from.User.Password(); from.User != nil && r.Header.Get("Authorization") == "" {
		r.SetBasicAuth(from.User.Username(), password)
	}
	to := &url.URL{
		Scheme:   g.url.Scheme,
		Host:     g.url.Host,
		RawPath:  g.url.EscapedPath() + endpoint,
		RawQuery: from.RawQuery,
	}
	to.Path, _ = url.PathUnescape(to.RawPath) // Both parts were escaped by package url.
	r.URL = to
	r.Host = ""
}

func (l *lore) upstreamOf(provider string) string {
	name := "LORE_UPSTREAM_" + strings.ToUpper(strings.ReplaceAll(provider, "-", "_"))
	if name == extraHeadersVariable {
		return ""
	}
	return l.getenv(name)
}

// serves reports whether a URL is already the gateway's.
func (g *gateway) serves(u *url.URL) bool {
	return address(u) == address(g.url) && strings.HasPrefix(u.Path, g.url.Path+"/")
}

// address is the same for each spelling of a server.
func address(u *url.URL) [3]string {
	host := strings.ToLower(u.Hostname())
	if host == "localhost" || host == "::1" {
		host = "127.0.0.1"
	}
	schemePorts := map[string]string{"http": "80", "https": "443"}
	return [3]string{u.Scheme, host, cmp.Or(u.Port(), schemePorts[u.Scheme])}
}

// split returns the provider's own part of a request's path, and the gateway's endpoint for it.
func split(r *http.Request) (base, endpoint string) {
	path := r.URL.EscapedPath()
	for _, start := range []string{gemini, "/v1/"} {
		if i := strings.LastIndex(path, start); i >= 0 {
			return path[:i], path[i:]
		}
	}
	for _, suffix := range []string{messages, chat, responses} {
		if base, ok := strings.CutSuffix(path, suffix); ok {
			return base, "/v1" + suffix
		}
	}
	return "", "/v1" + protocolOf(r)
}

// protocolOf tells the protocol of a request whose path does not.
func protocolOf(r *http.Request) string {
	if r.Header.Get("Anthropic-Version") != "" {
		return messages
	}
	if r.GetBody == nil {
		return chat
	}
	body, err := r.GetBody()
	if err != nil {
		return chat
	}
	defer body.Close()
	var fields struct{ Input json.RawMessage }
	if err := json.NewDecoder(body).Decode(&fields); err == nil && fields.Input != nil {
		return responses
	}
	return chat
}
