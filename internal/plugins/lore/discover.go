package lore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/plugin"
)

const (
	// maxPortFileBytes is more than any port needs.
	maxPortFileBytes = 64
)

// A gateway is a Lore server that has answered a health check.
type gateway struct {
	url    *url.URL // with no slash at its end
	remote bool     // whether it is LORE_REMOTE_URL

	// These are nil unless the plugin has started it.
	command []string
	exited  chan struct{}
}

func (g *gateway) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return true
	}
}

// A finder finds the one gateway of a user.
type finder struct {
	user      string
	getenv    func(string) string
	ports     []int
	transport http.RoundTripper
	timeouts  timeouts

	// lock guards the fields below. It is a channel so that a wait for it can be cancelled.
	lock      chan struct{}
	found     *gateway
	searchErr error            // why the search failed, once it has
	failures  map[string]error // why each command failed
}

func newFinder(getenv func(string) string, limits timeouts, ports []int) *finder {
	return &finder{
		getenv:    getenv,
		ports:     ports,
		timeouts:  limits,
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		lock:      make(chan struct{}, 1),
		failures:  map[string]error{},
	}
}

// find returns the gateway. It searches for a running one only once. If there is none, it
// starts one with command, and again whenever that one has exited. A command that failed is
// not tried again, unless it failed because ctx ended.
func (f *finder) find(ctx context.Context, h plugin.Host, command []string) (*gateway, error) {
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.found == nil && f.searchErr == nil {
		found, err := f.search(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		f.found = found
		f.searchErr = err
	}
	if f.found != nil {
		if f.found.running() {
			return f.found, nil
		}
		command = f.found.command // This directory may have none of its own.
	}
	if len(command) == 0 && f.user != "" {
		return nil, fmt.Errorf(`%w; give the plugin's option "command"`, f.searchErr)
	}
	if len(command) == 0 {
		return nil, fmt.Errorf(`%w; start one, or give the plugin's option "command"`, f.searchErr)
	}
	key := fmt.Sprintf("%q", command)
	if err := f.failures[key]; err != nil {
		return nil, err
	}
	started, err := f.start(ctx, h, command)
	switch {
	case err == nil:
		f.found = started
	case ctx.Err() == nil:
		f.failures[key] = err
	}
	return started, err
}

// search returns the first of the usual places that answers.
func (f *finder) search(ctx context.Context) (*gateway, error) {
	var candidates []*gateway
	var tried []string
	for _, name := range []string{"LORE_REMOTE_URL", "LORE_GATEWAY_URL"} {
		text := strings.TrimRight(strings.TrimSpace(f.getenv(name)), "/")
		if u, err := url.Parse(text); err == nil && isWebURL(u) {
			candidates = append(candidates, &gateway{url: u, remote: name == "LORE_REMOTE_URL"})
		} else if text != "" {
			tried = append(tried, name+" (not an HTTP URL)")
		}
	}
	for _, port := range append(f.portFromFile(), f.ports...) {
		candidates = append(candidates, &gateway{url: loopback(port)})
	}
	for _, g := range candidates {
		if address := origin(g.url) + g.url.Path; !slices.Contains(tried, address) {
			if f.healthy(ctx, g.url) {
				return g, nil
			}
			tried = append(tried, address)
		}
	}
	return nil, errors.New("none answers at " + strings.Join(tried, ", "))
}

func isWebURL(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// portFromFile returns the port that a gateway has written to its port file, if any.
func (f *finder) portFromFile() []int {
	file, err := os.Open(filepath.Join(f.dataFolder(), "gateway.port"))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxPortFileBytes)) // Half a file is no number, or fails the probe.
	if port, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16); err == nil && port > 0 {
		return []int{int(port)}
	}
	return nil
}

func (f *finder) dataFolder() string { return filepath.Join(f.dataHome(), "lore") }

func (f *finder) healthy(ctx context.Context, base *url.URL) bool {
	ctx, cancel := context.WithTimeout(ctx, f.timeouts.probe)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base.JoinPath("health").String(), nil)
	if err != nil {
		return false
	}
	response, err := f.transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode/100 == 2
}

func loopback(port int) *url.URL {
	return &url.URL{Scheme: "http", Host: "127.0.0.1:" + strconv.Itoa(port)}
}

// origin leaves out a URL's user and password.
func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }
