package lore

import (
	"cmp"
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
	"time"

	"github.com/troupe/troupe/plugin"
)

const (
	probeTimeout = 1500 * time.Millisecond
	// maxPortFileBytes is more than any port needs.
	maxPortFileBytes = 64
)

// A gateway is one that has answered.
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

// A finder finds the one gateway of a host.
type finder struct {
	getenv       func(string) string
	ports        []int
	transport    http.RoundTripper
	probeTimeout time.Duration
	startTimeout time.Duration

	// turn is a lock on the fields below that a caller can stop waiting for.
	turn     chan struct{}
	found    *gateway
	unfound  error            // why the search failed, once it has
	failures map[string]error // why each command failed
}

func newFinder(getenv func(string) string, ports []int) *finder {
	return &finder{
		getenv: getenv, ports: ports, probeTimeout: probeTimeout, startTimeout: startTimeout,
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		turn:      make(chan struct{}, 1), failures: map[string]error{},
	}
}

// find searches once, and then tries each command once, or again if the gateway
// that it started has exited. What a caller's leaving cut short does not count.
func (f *finder) find(ctx context.Context, h plugin.Host, command []string) (*gateway, error) {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.found == nil && f.unfound == nil {
		found, err := f.search(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		f.found, f.unfound = found, err
	}
	if f.found != nil {
		if f.found.running() {
			return f.found, nil
		}
		command = f.found.command // This directory may have none of its own.
	}
	if len(command) == 0 {
		return nil, fmt.Errorf(`%w; start one, or give the plugin's option "command"`, f.unfound)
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
		if u, err := url.Parse(text); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
			candidates = append(candidates, &gateway{url: u, remote: name == "LORE_REMOTE_URL"})
		} else if text != "" {
			tried = append(tried, name+" (not an HTTP URL)")
		}
	}
	for _, port := range append(f.filedPort(), f.ports...) {
		candidates = append(candidates, &gateway{url: loopback(port)})
	}
	for _, g := range candidates {
		if place := origin(g.url) + g.url.Path; !slices.Contains(tried, place) {
			if f.healthy(ctx, g.url) {
				return g, nil
			}
			tried = append(tried, place)
		}
	}
	return nil, errors.New("none answers at " + strings.Join(tried, ", "))
}

// filedPort returns the port that a gateway has left in its file, if any.
func (f *finder) filedPort() []int {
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

func (f *finder) dataFolder() string {
	return filepath.Join(cmp.Or(f.getenv("XDG_DATA_HOME"), filepath.Join("/", f.getenv("HOME"), ".local", "share")), "lore")
}

func (f *finder) healthy(ctx context.Context, base *url.URL) bool {
	ctx, cancel := context.WithTimeout(ctx, f.probeTimeout)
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
