package broker

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/cluster/internal/trust"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for elections, so they need no core each.
	_ = flag.Set("test.parallel", "16")
	m.Run()
}

// testTimeout is what a starved machine may take over a test.
const testTimeout = 4 * time.Minute

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

var ourIdentity = sync.OnceValues(func() (*trust.Identity, error) { return trust.FromSecret("the cluster's secret") })

// freeAddr returns an address whose next two ports are free. They lie below those
// that the system hands out, and holding the first keeps other tests off them.
func freeAddr(t testing.TB) string {
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10_000+3*rand.IntN(2000))
		hold, err := net.Listen("tcp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = hold.Close() })
		if !slices.ContainsFunc([]int{routePort, clientPort}, func(offset int) bool {
			l, err := net.Listen("tcp", addrWithPortOffset(addr, offset))
			return err != nil || l.Close() != nil
		}) {
			return addr
		}
	}
	t.Fatal("no free ports")
	return ""
}

// A node is a broker that a test can stop and start again.
type node struct {
	*Broker
	t    testing.TB
	o    Options
	logs *observer.ObservedLogs
}

func newNode(t testing.TB, addr string, peers []string) *node {
	id, err := ourIdentity()
	must(t, err)
	core, logs := observer.New(zap.InfoLevel)
	n := &node{t: t, logs: logs, o: Options{Addr: addr, Peers: peers, Dir: t.TempDir(), Trust: id, Logger: zap.New(core)}}
	t.Cleanup(func() {
		if n.Broker != nil {
			n.halt()
		}
		if t.Failed() {
			for _, e := range logs.All() {
				t.Log(addr, e.Time.Format(time.StampMilli), e.Level, e.Message, e.ContextMap())
			}
		}
	})
	return n
}

func (n *node) start() *node {
	n.t.Helper()
	var err error
	n.Broker, err = Start(n.o)
	must(n.t, err)
	return n
}

// stop closes the node in good order.
func (n *node) stop() { must(n.t, n.Close(testContext(n.t))) }

// halt closes the node without waiting for a handover.
func (n *node) halt() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	must(n.t, n.Close(ctx))
}

func (n *node) wipe() *node {
	must(n.t, os.RemoveAll(n.o.Dir))
	return n
}

func (n *node) open(name string) *Log {
	n.t.Helper()
	l, err := n.Open(testContext(n.t), name, false)
	must(n.t, err)
	return l
}

// said counts the node's log entries that contain text.
func (n *node) said(text string) int {
	return n.logs.Filter(func(e observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(e.Message, e.ContextMap()), text)
	}).Len()
}

func startVoters(t testing.TB) []*node {
	peers := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	var nodes []*node
	for _, addr := range peers {
		nodes = append(nodes, newNode(t, addr, peers).start())
	}
	return nodes
}

// put appends, and settles any doubt as a sole writer can.
func put(t testing.TB, l *Log, key string, after uint64, data string, replace bool) uint64 {
	t.Helper()
	ctx := testContext(t)
	seq, err := l.Append(ctx, key, after, []byte(data), replace)
	if !isDoubt(err) {
		must(t, err)
		return seq
	}
	subject, _ := l.subject(key)
	eventually(t, "the append in doubt is found", func() bool {
		b, _ := l.fetch(ctx, subject, after, 8)
		seq = b.end()
		return seq != 0
	})
	return seq
}

// fill appends count messages to key, and returns them as history shows them.
func fill(t testing.TB, l *Log, key string, count int) (want []string, last uint64) {
	t.Helper()
	for i := range count {
		data := fmt.Sprint("message ", i, strings.Repeat(".", 200))
		last = put(t, l, key, last, data, false)
		want = append(want, show(Message{last, key, []byte(data)}))
	}
	return want, last
}

func show(m Message) string { return fmt.Sprintf("%d %s=%s", m.Seq, m.Key, m.Data) }

func read(t testing.TB, l *Log, key string, after, upTo uint64) (got []string) {
	t.Helper()
	must(t, l.Read(testContext(t), key, after, upTo, func(m Message) error {
		got = append(got, show(m))
		return nil
	}))
	return got
}

// follow follows l until the test ends, and returns a view of what was applied.
func follow(t testing.TB, l *Log, after uint64) func() []string {
	var mu sync.Mutex
	var got []string
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = l.Follow(t.Context(), after, func(m Message) error {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, show(m))
			return nil
		})
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(got)
	}
}

func catchUp(t testing.TB, l *Log) {
	t.Helper()
	seq, err := l.Barrier(testContext(t))
	must(t, err)
	must(t, l.Await(testContext(t), seq))
}

// history returns all of a log that nobody follows yet.
func history(t testing.TB, l *Log) []string {
	t.Helper()
	applied := follow(t, l, 0)
	catchUp(t, l)
	return applied()
}

func awaitHealth(t testing.TB, l *Log, behind ...string) (h Health) {
	t.Helper()
	eventually(t, fmt.Sprintf("just %v are behind", behind), func() bool {
		var err error
		h, err = l.Health(t.Context())
		return err == nil && slices.Equal(h.Behind, behind)
	})
	return h
}

func isDoubt(err error) bool { return errors.Is(err, ErrMismatch) && errors.Is(err, ErrDoubt) }

func same(t testing.TB, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
