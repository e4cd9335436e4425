package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func mustParse(t *testing.T, entries ...string) Rules {
	t.Helper()
	rules, err := Parse(entries...)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestBadEntries(t *testing.T) {
	for entry, want := range map[string]string{
		"":                    "is not a host name",
		"https://example.com": "is a URL",
		"example.com/path":    "is not a host name",
		"example.com:0":       "has a port",
		"example.com:https":   "has a port",
		"example.com:70000":   "has a port",
		"*example.com":        "is not a host name",
		"a.*.example.com":     "is not a host name",
		"a.test, b.test":      "is not a host name",
		"10.0.0.256":          "is not a host name",
		"10.0.0.0/33":         "is not a host name",
		"fe80::1%eth0":        "is not a host name",
	} {
		_, err := Parse("good.test", entry)
		want = fmt.Sprintf("%q %s", entry, want)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The gate of this test has a resolver and a dialer that reach nothing.
func TestWhatIsDialled(t *testing.T) {
	names := map[string]string{
		"a.test": "203.0.113.1", "x.y.a.test": "203.0.113.2", "intranet.test": "10.1.2.3",
		"mixed.test": "192.168.0.1 203.0.113.3", "mapped.test": "::ffff:127.0.0.1", "link.test": "169.254.1.1",
		"cloud.test": "fd00:ec2::1",
	}
	const refused, private = "refused", "private"
	for _, tc := range []struct{ rules, target, want string }{
		{"", "a.test:443", refused},
		{"a.test", "a.test:443", "203.0.113.1:443"},
		{"A.Test.", "a.TEST.:22", "203.0.113.1:22"},
		{"a.test", "x.y.a.test:443", refused},
		{"a.test", "203.0.113.1:443", refused},
		{"a.test", "a.test", refused},
		{"a.test:443", "a.test:80", refused},
		{"*.a.test:443", "x.y.a.test:443", "203.0.113.2:443"},
		{"*.a.test", "a.test:443", refused},
		{"*.a.test", "nota.test:443", refused},
		{"*.a.test", "b.test/.a.test:443", refused},
		{"203.0.113.0/24", "203.0.113.9:1", "203.0.113.9:1"},
		{"203.0.113.0/24", "a.test:443", refused},
		{"*", "a.test:443", "203.0.113.1:443"},
		{"*", "[2001:db8::1]:443", "[2001:db8::1]:443"},
		{"*", "[64:ff9b::cb00:7101]:443", "[64:ff9b::cb00:7101]:443"},
		{"*:443", "203.0.113.1:80", refused},

		{"intranet.test", "intranet.test:443", "10.1.2.3:443"},
		{"intranet.test", "10.1.2.3:443", refused},
		{"intranet.test:80 *.test", "intranet.test:443", private},
		{"*.test 10.0.0.0/8:443", "intranet.test:443", "10.1.2.3:443"},
		{"*.test 10.1.2.3:80", "intranet.test:443", private},
		{"mapped.test", "mapped.test:80", private},
		{"link.test", "link.test:80", private},
		{"cloud.test", "cloud.test:80", private},
		{"*.test", "mixed.test:443", "203.0.113.3:443"},
		{"*", "mapped.test:80", private},
		{"* 0.0.0.0/0", "link.test:80", private},
		{"* 0.0.0.0/0", "localhost:80", refused},
		{"* 0.0.0.0/0", "0.0.0.0:80", refused},
		{"* 0.0.0.0/0", "100.64.0.1:80", refused},
		{"* 0.0.0.0/0", "172.31.0.1:80", refused},
		{"*", "2130706433:80", refused},
		{"*", "0x7f000001:80", refused},
		{"* ::/0", "[::1]:80", refused},
		{"* ::/0", "[::ffff:10.0.0.1]:80", refused},
		{"* ::/0", "[64:ff9b::a00:1]:80", refused},
		{"* ::/0", "[fe80::1%lo]:80", refused},
		{"[fd00::/8]:80", "[fd00::1]:80", "[fd00::1]:80"},
		{"127.0.0.1:4873", "localhost:4873", "127.0.0.1:4873"},
		{"localhost:4873", "localhost:4873", "127.0.0.1:4873 [::1]:4873"},
		{"localhost:4873", "127.0.0.1:4874", refused},
	} {
		var dialled []string
		lookedUp := false
		gate := Gate{
			Rules: mustParse(t, strings.Fields(tc.rules)...),
			Lookup: func(_ context.Context, _, name string) (addrs []netip.Addr, _ error) {
				lookedUp = true
				for text := range strings.FieldsSeq(names[name]) {
					addrs = append(addrs, netip.MustParseAddr(text))
				}
				return addrs, nil
			},
			Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				dialled = append(dialled, address)
				return nil, io.EOF
			},
		}
		_, err := gate.connect(t.Context(), tc.target)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			dialled = append(dialled, map[bool]string{false: refused, true: private}[refusal.Private.IsValid()])
		}
		if got := strings.Join(dialled, " "); got != tc.want || got == refused && lookedUp {
			t.Errorf("%s under %q: got %q (looked up: %v), want %q", tc.target, tc.rules, got, lookedUp, tc.want)
		}
	}
}

func TestLoopback(t *testing.T) {
	rules := mustParse(t, "localhost:1", "127.0.0.2:2", "127.0.0.0/8", "0.0.0.0/0", "*", "a.test", "10.0.0.1:3")
	if got, want := fmt.Sprint(rules.Loopback()), "[127.0.0.1:1 [::1]:1 127.0.0.2:2 127.0.0.1:0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// start returns the URL of a proxy, and its refusals.
func start(t *testing.T, gate Gate) (*url.URL, chan *Refusal) {
	refusals := make(chan *Refusal, 8)
	s := NewServer(gate, func(r *Refusal) { refusals <- r })
	t.Cleanup(s.Close)
	l := listen(t)
	go s.Serve(l)
	return &url.URL{Scheme: "http", Host: l.Addr().String()}, refusals
}

// origin returns a server that answers with what it was asked for.
func origin(t *testing.T, newServer func(http.Handler) *httptest.Server) *httptest.Server {
	s := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RequestURI, r.Header.Get("Proxy-Authorization"), r.Header.Get("Accept-Encoding"))
	}))
	t.Cleanup(s.Close)
	return s
}

// get returns the status and the body, or else the error.
func get(through *url.URL, s *httptest.Server) string {
	transport := s.Client().Transport.(*http.Transport).Clone()
	transport.Proxy = http.ProxyURL(through)
	transport.DisableCompression = true
	defer transport.CloseIdleConnections()
	resp, err := (&http.Client{Transport: transport}).Get(s.URL + "/@a%2fb?c;d")
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

const answer = "200 /@a%2fb?c;d"

func TestRequestsAndTunnels(t *testing.T) {
	for refusedAs, newServer := range map[string]func(http.Handler) *httptest.Server{
		"403 The sandbox refused": httptest.NewServer,
		"Forbidden":               httptest.NewTLSServer,
	} {
		listed, other := origin(t, newServer), origin(t, newServer)
		proxy, refusals := start(t, Gate{Rules: mustParse(t, listed.Listener.Addr().String())})
		if got := get(proxy, listed); got != answer || len(refusals) != 0 {
			t.Errorf("a listed server: %s", got)
		}
		if got := get(proxy, other); !strings.Contains(got, refusedAs) || len(refusals) != 1 {
			t.Fatalf("another server: %s", got)
		}
		text := (<-refusals).Error()
		if !strings.Contains(text, other.Listener.Addr().String()) || !strings.Contains(text, "sandbox.network") {
			t.Errorf("the refusal says %q", text)
		}
		listed.Close()
		if got := get(proxy, listed); !strings.Contains(got, "502") && !strings.Contains(got, "Bad Gateway") {
			t.Errorf("a server that is down: %s", got)
		}
	}
}

func TestTheSandboxsOwnServerComesFirst(t *testing.T) {
	own, machine := origin(t, httptest.NewServer), httptest.NewServer(http.NotFoundHandler())
	defer machine.Close()
	proxy, _ := start(t, Gate{Inside: func(context.Context, netip.AddrPort) (net.Conn, error) {
		return net.Dial("tcp", own.Listener.Addr().String())
	}})
	if got := get(proxy, machine); got != answer {
		t.Error(got)
	}
}

func TestTheMachinesOwnProxy(t *testing.T) {
	for _, newServer := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		listed, other := origin(t, newServer), origin(t, newServer)
		upstream, _ := start(t, Gate{Rules: mustParse(t, "localhost")})
		upstream.User = url.UserPassword("name", "password")
		dialled := make(chan string, 8)
		proxy, refusals := start(t, Gate{
			Rules:    mustParse(t, listed.Listener.Addr().String()),
			Upstream: http.ProxyURL(upstream),
			Dial: func(_ context.Context, network, address string) (net.Conn, error) {
				dialled <- address
				return net.Dial(network, address)
			},
		})
		if got := get(proxy, listed); got != answer || <-dialled != upstream.Host {
			t.Errorf("a listed server: %s", got)
		}
		if got := get(proxy, other); len(refusals) != 1 || len(dialled) != 0 {
			t.Errorf("another server: %s", got)
		}
	}
}

// Both ways must carry bytes that come early, and an answer that comes after the client's end of input.
func TestStreamsArriveWhole(t *testing.T) {
	echo := listen(t)
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
			conn.Close()
		}
	}()
	s := NewServer(Gate{Rules: mustParse(t, echo.Addr().String())}, nil)
	defer s.Close()
	tunnel, forward := listen(t), listen(t)
	go s.Serve(tunnel)
	go s.Forward(forward, netip.MustParseAddrPort(echo.Addr().String()))
	data := strings.Repeat("data", 50_000)
	for l, header := range map[net.Listener]string{forward: "", tunnel: "CONNECT " + echo.Addr().String() + " HTTP/1.1\r\nHost: a\r\n\r\n"} {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, header+data)
		_ = closeWrite(conn)
		got, err := io.ReadAll(conn)
		if err != nil || !strings.HasSuffix(string(got), data) {
			t.Errorf("after %q came %d bytes and %v", header, len(got), err)
		}
		conn.Close()
	}
}

// A pipeListener accepts the pipes that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { return nil }
func (l pipeListener) Addr() net.Addr { return nil }

func TestLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remotes := make(chan net.Conn, maxConnections+1)
		s := NewServer(Gate{Rules: mustParse(t, "localhost"), Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			remotes <- far
			return near, nil
		}}, nil)
		total := make(chan struct{}, maxTotalConnections) // Other tests use the process's own.
		s.limits[1] = total
		l := make(pipeListener)
		defer close(l)
		go s.Forward(l, netip.MustParseAddrPort("127.0.0.1:1"))
		for range maxConnections + 1 {
			_, conn := net.Pipe()
			l <- conn
		}
		synctest.Wait()
		if len(remotes) != maxConnections {
			t.Errorf("%d connections are open", len(remotes))
		}
		time.Sleep(idleTimeout + time.Second)
		if len(remotes) != maxConnections+1 || len(total) != 1 {
			t.Errorf("idle connections did not make way: %d hold a place", len(total))
		}
		s.Close()
		synctest.Wait()
		if len(total) != 0 {
			t.Error("a connection outlives its server")
		}
	})
}
