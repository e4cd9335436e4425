//go:build slow

package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestAHealthyCluster(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	nodes = append(nodes, newNode(t, freeAddr(t), nodes[0].o.Peers).start())
	for name, test := range map[string]func(*testing.T, []*node){
		"nodes that race to create a log share it": testRacingOpens,
		"of racing appends one lands":              testRacingAppends,
		"keys and limits":                          testKeysAndLimits,
		"all nodes follow in one order":            testOneOrder,
		"replacing":                                testReplacing,
		"replacing frees the disks":                testFreedSpace,
		"barriers do not pile up":                  testBarrierSweep,
		"broadcast":                                testBroadcast,
		"watching live":                            testWatchingLive,
	} {
		t.Run(name, func(t *testing.T) { test(t, nodes) })
	}
}

func openAll(t *testing.T, nodes []*node, name string, latestOnly bool) []*Log {
	logs, errs := make([]*Log, len(nodes)), make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		wg.Go(func() { logs[i], errs[i] = n.Open(testContext(t), name, latestOnly) })
	}
	wg.Wait()
	must(t, errors.Join(errs...))
	return logs
}

func testRacingOpens(t *testing.T, nodes []*node) {
	logs := openAll(t, nodes, "opens", false)
	for _, l := range logs {
		if l.ID() != logs[0].ID() {
			t.Errorf("one log has the ids %s and %s", l.ID(), logs[0].ID())
		}
	}
	if nodes[0].open("another").ID() == logs[0].ID() {
		t.Error("two logs have one id")
	}
	_, err := nodes[0].Open(testContext(t), "opens", true)
	wantError(t, err, "another purpose")
	_, err = nodes[0].Open(testContext(t), "a.b", false)
	wantError(t, err, "log name")
}

func testRacingAppends(t *testing.T, nodes []*node) {
	logs := openAll(t, nodes, "race", false)
	errs := make([]error, len(logs))
	var wg sync.WaitGroup
	for i, l := range logs {
		wg.Go(func() { _, errs[i] = l.Append(testContext(t), "key", 0, fmt.Append(nil, i), false) })
	}
	wg.Wait()
	got := history(t, logs[0])
	if len(got) != 1 {
		t.Fatalf("the log holds %q", got)
	}
	for i, err := range errs {
		won := strings.HasSuffix(got[0], fmt.Sprint("=", i))
		if won && err != nil && !isDoubt(err) || !won && !errors.Is(err, ErrMismatch) {
			t.Errorf("writer %d got %v, and the log holds %q", i, err, got)
		}
	}
	if _, err := logs[0].Append(testContext(t), "key", 1<<40, nil, false); !errors.Is(err, ErrMismatch) {
		t.Errorf("expecting a message of the future: %v", err)
	}
}

func testKeysAndLimits(t *testing.T, nodes []*node) {
	l := nodes[3].open("keys")
	var want []string
	for _, key := range []string{"", "b", "*", ">", "a.b c\r\n", "\xff\x00", strings.Repeat("é", maxKeyBytes/2)} {
		seq := put(t, l, key, 0, "x", false)
		want = append(want, show(Message{seq, key, []byte("x")}))
		same(t, want[len(want)-1:], read(t, l, key, 0, seq))
	}
	same(t, want, history(t, l))

	_, err := l.Append(testContext(t), strings.Repeat("k", maxKeyBytes+1), 0, nil, false)
	wantError(t, err, "over the limit")
	_, err = l.Append(testContext(t), "big", 0, make([]byte, maxDataBytes+1), false)
	wantError(t, err, "over the limit")
	var last uint64
	count := maxBatchBytes/maxDataBytes + 2
	for range count {
		last = put(t, l, "big", last, strings.Repeat("x", maxDataBytes), false)
	}
	if got := read(t, l, "big", 0, last); len(got) != count {
		t.Errorf("read %d of %d large messages", len(got), count)
	}
}

func testOneOrder(t *testing.T, nodes []*node) {
	logs := openAll(t, nodes, "order", false)
	early := follow(t, logs[3], 0)
	var want []string
	var last uint64
	for i := range maxBatchMessages + 10 {
		last = put(t, logs[i%len(logs)], "key", last, fmt.Sprint(i), false)
		want = append(want, fmt.Sprintf("%d key=%d", last, i))
	}
	must(t, logs[3].Await(testContext(t), last))
	same(t, want, early())
	same(t, want, history(t, logs[0]))
	resumed := follow(t, logs[1], 100)
	catchUp(t, logs[1])
	same(t, want[100:], resumed())
	same(t, want, read(t, logs[2], "key", 0, last))
	same(t, want[5:9], read(t, logs[2], "key", 5, 9))
}

func testReplacing(t *testing.T, nodes []*node) {
	for _, latestOnly := range []bool{false, true} {
		l := openAll(t, nodes[:1], fmt.Sprint("replace-", latestOnly), latestOnly)[0]
		first := put(t, l, "a", 0, "old", false)
		put(t, l, "b", 0, "other", false)
		second := put(t, l, "a", first, "older", false)
		last := put(t, l, "a", second, "new", !latestOnly)
		for _, n := range nodes[:voters] {
			eventually(t, "the replica has replaced the messages", func() bool {
				state := n.stored(l)
				return state.LastSeq == last && state.Msgs == 2
			})
		}
		same(t, []string{"2 b=other", "4 a=new"}, history(t, l))
		same(t, []string{"4 a=new"}, read(t, l, "a", 0, last))
		same(t, nil, read(t, l, "a", 0, second))
	}
}

func testFreedSpace(t *testing.T, nodes []*node) {
	l := nodes[0].open("space")
	// A small message among the large ones keeps the first block from going whole.
	put(t, l, "small", 0, "stays", false)
	var last uint64
	for range 11 {
		last = put(t, l, "large", last, strings.Repeat("x", maxDataBytes), false)
		for _, n := range nodes[:voters] {
			n.awaitMessages(l, last)
		}
	}
	last = put(t, l, "large", last, "deleted", true)
	for _, n := range nodes[:voters] {
		eventually(t, "only the last block is left", func() bool {
			var size int64
			err := fs.WalkDir(os.DirFS(n.o.Dir), streamsDir+"/"+l.stream, func(_ string, d fs.DirEntry, err error) error {
				if err != nil {
					return err
				}
				if info, err := d.Info(); err == nil {
					size += info.Size()
				}
				return nil
			})
			return n.stored(l).LastSeq == last && err == nil && size < 3*maxDataBytes
		})
	}
}

func testBarrierSweep(t *testing.T, nodes []*node) {
	l := nodes[0].open("barriers")
	want, last := fill(t, l, "key", 1)
	for range 3 * sweepEvery {
		seq, err := l.Barrier(testContext(t))
		if err != nil || seq <= last {
			t.Fatalf("a barrier after %d: %d, %v", last, seq, err)
		}
		last = seq
	}
	eventually(t, "the barriers are swept", func() bool {
		state := nodes[0].stored(l)
		return state.LastSeq >= last && state.Msgs < 2*sweepEvery
	})
	same(t, want, history(t, l))
}

func testWatchingLive(t *testing.T, nodes []*node) {
	logs := openAll(t, nodes, "overheard", false)
	enough := errors.New("enough")
	ended := make(chan error, 1)
	go func() {
		ended <- logs[1].WatchLive(testContext(t), func(m Message) error { return fmt.Errorf("%s=%s: %w", m.Key, m.Data, enough) })
	}()
	var last uint64
	eventually(t, "a message is overheard", func() bool {
		_, err := logs[0].Barrier(testContext(t))
		must(t, err)
		last = put(t, logs[0], "key", last, "news", false)
		return len(ended) > 0
	})
	wantError(t, <-ended, "key=news: enough")
}

func testBroadcast(t *testing.T, nodes []*node) {
	var mu sync.Mutex
	heard := make([][]string, len(nodes))
	for i, n := range nodes {
		stop, err := n.Listen(func(data []byte) {
			mu.Lock()
			defer mu.Unlock()
			heard[i] = append(heard[i], string(data))
		})
		must(t, err)
		defer stop()
	}
	sent := 0
	eventually(t, "the others hear several broadcasts", func() bool {
		sent++
		nodes[0].Broadcast(fmt.Appendf(nil, "%09d", sent))
		mu.Lock()
		defer mu.Unlock()
		return !slices.ContainsFunc(heard[1:], func(h []string) bool { return len(h) < 5 })
	})
	mu.Lock()
	defer mu.Unlock()
	same(t, nil, heard[0])
	for _, h := range heard {
		same(t, slices.Sorted(slices.Values(h)), h)
	}
}
