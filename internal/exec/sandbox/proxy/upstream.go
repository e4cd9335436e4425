package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func targetOf(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// upstreamFor returns the machine's own proxy for u, if it has one and the rules allow u.
// That proxy looks the name up again, and may know names that the machine does not.
func (g Gate) upstreamFor(ctx context.Context, u *url.URL) (*url.URL, error) {
	if g.Upstream == nil {
		return nil, nil
	}
	upstream, err := g.Upstream(&http.Request{URL: u})
	if err != nil {
		return nil, errors.New("the host's own proxy setting is not valid") // The error may quote a password.
	}
	if upstream == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_, err = g.check(ctx, targetOf(u))
	if _, refused := errors.AsType[*Refusal](err); refused {
		return nil, err
	}
	return upstream, nil
}

// tunnelThrough has the machine's own proxy connect to target.
func (g Gate) tunnelThrough(ctx context.Context, upstream *url.URL, target string) (net.Conn, error) {
	if defaultPorts[upstream.Scheme] == "" {
		return nil, errors.New("the host's own proxy is not an HTTP proxy")
	}
	conn, err := g.dial(ctx, "tcp", targetOf(upstream))
	if err != nil {
		return nil, fmt.Errorf("the host's own proxy: %w", err)
	}
	if upstream.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: upstream.Hostname()})
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	early, err := requestTunnel(conn, upstream.User, target)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's own proxy: %w", err)
	}
	return &primedConn{Conn: conn, early: early}, nil
}

// requestTunnel returns the first bytes from target, if they came with the proxy's answer.
func requestTunnel(conn net.Conn, user *url.Userinfo, target string) (early []byte, err error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	resp, err := http.ReadResponse(reader, req) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", resp.StatusCode)
	}
	early, _ = reader.Peek(reader.Buffered())
	return early, conn.SetDeadline(time.Time{})
}
