package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
	"github.com/troupe/troupe/internal/tool/permission"
)

const (
	defaultFetchTimeout = 30 * time.Second
	maxURL              = 4000    // under the limit of a rule's pattern
	maxFetchBytes       = 5 << 20 // after decompression
	maxFetchHeaders     = 256 << 10
	maxRedirects        = 10
	maxErrorBody        = 1024
)

//go:embed webfetch.md
var webfetchDescription string

// openTransport keeps no connections, so that a call leaves nothing behind.
var openTransport = &http.Transport{
	Proxy:                  http.ProxyFromEnvironment,
	DisableKeepAlives:      true,
	MaxResponseHeaderBytes: maxFetchHeaders,
}

// accepts holds the Accept header for each format.
var accepts = map[string]string{
	"markdown": "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.1",
	"text":     "text/plain, text/markdown;q=0.9, text/html;q=0.8, */*;q=0.1",
	"html":     "text/html, application/xhtml+xml;q=0.9, */*;q=0.1",
}

type webfetchArgs struct {
	URL     string  `json:"url"`
	Format  string  `json:"format"`
	Timeout float64 `json:"timeout"`
}

// webfetch is not repeatable: a GET can have effects.
func webfetch() Tool {
	return define(Tool{
		Name: "webfetch",
		Description: describe(webfetchDescription, map[string]any{
			"MiB":     maxFetchBytes >> 20,
			"Seconds": defaultFetchTimeout.Seconds(),
		}),
		Action: "webfetch",
		Parameters: []byte(`{"type": "object", "properties": {
			"url": {"type": "string", "description": "The whole URL, starting with http:// or https://"},
			"format": {"type": "string", "enum": ["text", "markdown", "html"], "description": "How to return a web page; markdown by default"},
			"timeout": {"type": "number", "exclusiveMinimum": 0, "maximum": 120, "description": "Seconds to wait"}
		}, "required": ["url"], "additionalProperties": false}`),
	}, planFetch)
}

func planFetch(env *Env, args webfetchArgs) (*Plan, error) {
	format := cmp.Or(args.Format, "markdown")
	u, err := url.Parse(strings.TrimSpace(args.URL))
	switch {
	case err != nil || !isWebURL(u):
		return nil, failf("%.200q is not a URL that starts with http:// or https://.", args.URL)
	case u.User != nil:
		// It would also let "https://allowed.example:@other.example" pass a rule.
		return nil, failf("The URL must not hold a user name or a password.")
	}
	u = canonicalURL(u)
	if len(u.String()) > maxURL {
		return nil, failf("The URL is longer than the limit of %d bytes.", maxURL)
	}
	transport, err := env.fetchTransport()
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(time.Duration(args.Timeout*float64(time.Second)), defaultFetchTimeout)
	access := fetchAccess(u)
	return &Plan{
		Access:        []permission.Access{access},
		ChangesNoFile: true,
		Run: func(ctx context.Context) (session.Result, error) {
			limited, cancel := lag.WithTimeout(ctx, timeout, nil)
			defer cancel()
			result, err := fetch(limited, transport, u, format, func(to *url.URL) bool {
				next := fetchAccess(canonicalURL(to))
				next.Answered = access.Resources
				return env.effectOf(limited, next) == session.Allow
			})
			switch {
			case err != nil && ctx.Err() != nil:
				err = ctx.Err()
			case err != nil && limited.Err() != nil:
				err = failf("The request did not finish within %v.", timeout)
			}
			return result, err
		},
	}, nil
}

// fetchTransport returns the transport that reaches what the session's commands can.
func (env *Env) fetchTransport() (http.RoundTripper, error) {
	if env.Sandbox == nil || env.Sandbox.Level != policy.Workspace {
		return openTransport, nil
	}
	rules, err := proxy.Parse(env.Sandbox.Network...)
	if err != nil {
		return nil, failf("sandbox.network: %w.", err)
	}
	gate := proxy.Gate{Rules: rules, Upstream: http.ProxyFromEnvironment}
	if env.Processes != nil {
		gate.Inside = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return env.Processes.Dial(ctx, env.Sandbox.Group, to)
		}
	}
	return gate, nil
}

func isWebURL(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func fetchAccess(u *url.URL) permission.Access {
	access := permission.Access{Action: "webfetch", Resources: []string{u.String()}, Save: []string{origin(u) + "/*"}}
	// Rules that deny or ask also see the other spellings that a server treats as the same URL.
	plain := url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(u.Host, ".")}
	decoded := plain.String() + u.Path
	withoutSlash := plain.String() + strings.TrimSuffix(u.Path, "/")
	access.Aliases = map[string][]string{u.String(): {decoded, withoutSlash}}
	return access
}

// canonicalURL returns the one spelling of u that rules see and that is fetched.
func canonicalURL(u *url.URL) *url.URL {
	c := u.ResolveReference(u) // Removes "." and ".." from the path.
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	c.Host = strings.TrimSuffix(strings.ToLower(c.Host), defaultPorts[c.Scheme])
	c.Host = strings.TrimSuffix(c.Host, ":")
	c.Path = cmp.Or(c.Path, "/")
	c.RawQuery = strings.ReplaceAll(c.RawQuery, " ", "%20")
	c.Fragment, c.RawFragment = "", ""
	return c
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// staysOnHost reports whether a redirect keeps to the host and the port, or
// only goes from HTTP to HTTPS.
func staysOnHost(from, to *url.URL) bool {
	to = canonicalURL(to)
	if to.User != nil || to.Host != canonicalURL(from).Host {
		return false
	}
	return to.Scheme == from.Scheme || to.Scheme == "https"
}

// fetch gets u. It follows a redirect only if that stays on the host and allowed accepts it.
func fetch(ctx context.Context, transport http.RoundTripper, u *url.URL, format string, allowed func(*url.URL) bool) (session.Result, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return session.Result{}, failf("The URL cannot be fetched: %w.", err)
	}
	req.Header.Set("Accept", accepts[format])
	req.Header.Set("User-Agent", "Mozilla/5.0 (compatible; Troupe)")
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if !staysOnHost(via[len(via)-1].URL, next.URL) || !allowed(next.URL) {
			return http.ErrUseLastResponse
		}
		if len(via) > maxRedirects {
			return fmt.Errorf("more than %d redirects", maxRedirects)
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		if refusal, ok := errors.AsType[*proxy.Refusal](err); ok {
			return session.Result{}, failf("%w", refusal)
		}
		if _, ok := errors.AsType[*net.DNSError](err); ok {
			return session.Result{}, failf("The host %q was not found.", u.Hostname())
		}
		return session.Result{}, failf("The request failed: %w.", err)
	}
	defer resp.Body.Close()
	return readResponse(ctx, resp, format)
}

func readResponse(ctx context.Context, resp *http.Response, format string) (session.Result, error) {
	contentType := resp.Header.Get("Content-Type")
	metadata := map[string]any{"url": resp.Request.URL.String(), "contentType": contentType, "truncated": false}
	if to, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return textResult(fmt.Sprintf("The server redirects to %.*q, which is another host or needs its own permission. "+
			"That was not fetched; call webfetch with it if you want it.", maxURL, to.String()), metadata)
	}
	if resp.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // The status matters; the body is optional.
		text, _ := pageText(ctx, body, contentType, "text", resp.Request.URL)
		status := http.StatusText(resp.StatusCode)
		return session.Result{}, failf("The server answered %d %s.\n%s", resp.StatusCode, status, text)
	}
	buffer := buffered(&cancelReader{ctx: ctx, r: resp.Body})
	defer release(buffer)
	head, _ := buffer.Peek(media.HeadBytes) // The next read has the same error.
	if kind := media.Type(head); kind != "" {
		return readMediaResponse(buffer, session.File{Name: resp.Request.URL.String(), MIME: kind}, metadata)
	}
	body, err := io.ReadAll(io.LimitReader(buffer, maxFetchBytes+1))
	if err != nil {
		return session.Result{}, failf("The response broke off: %w.", err)
	}
	text, err := pageText(ctx, body[:min(len(body), maxFetchBytes)], contentType, format, resp.Request.URL)
	if err != nil {
		return session.Result{}, err
	}
	if len(body) > maxFetchBytes {
		metadata["truncated"] = true
		text = fmt.Sprintf("[Only the first %d MiB were read.]\n%s", maxFetchBytes>>20, text)
	}
	return textResult(cmp.Or(text, "The response has no text."), metadata)
}

func readMediaResponse(body io.Reader, f session.File, metadata any) (_ session.Result, err error) {
	f.Data, err = io.ReadAll(io.LimitReader(body, media.MaxBytes+1))
	if err != nil {
		return session.Result{}, failf("The response broke off: %w.", err)
	}
	if len(f.Data) > media.MaxBytes {
		return session.Result{}, failf("The response is %s of more than %d MiB. To save it, use the shell.",
			f.MIME, media.MaxBytes>>20)
	}
	return mediaResult("Fetched", f, metadata)
}
