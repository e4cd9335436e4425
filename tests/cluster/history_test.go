//go:build slow

package cluster

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	// boardFolder is the directory of the sessions whose histories are recorded.
	boardFolder = "boards"
	firstTitle  = "first"
	// titleKey stands for a board's title. Its other keys are the ids of prompts.
	titleKey = "title"
	// Each id is contested for this many operations.
	opsPerID = 8
	// opTime is how long a client waits before it counts an operation as in doubt.
	opTime = 3 * time.Second
	never  = math.MaxInt64
)

// An op reads or writes one value. A title takes every write. An id takes the first
// text that is admitted under it, and refuses any other.
type op struct {
	board, key string
	write      bool
	// value is what was written or read. No two writes have the same.
	value   string
	refused bool

	node      string
	call, end int64 // end is never for a write in doubt
}

func (o op) String() string {
	return fmt.Sprintf("%v to %v via %s: write=%t %q refused=%t", time.Duration(o.call), time.Duration(o.end), o.node, o.write, o.value, o.refused)
}

var registers = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		switch o := input.(op); {
		case !o.write:
			return o.value == state, state
		case o.key == titleKey || state == "":
			return !o.refused, o.value
		default:
			return o.refused, state
		}
	},
}

// unordered describes each value whose operations fit no order that one host could
// have taken them in. The last read of each id must come after all else.
func unordered(ops []op) (problems []string) {
	read := map[string]bool{}
	for _, o := range ops {
		read[o.value] = read[o.value] || !o.write
	}
	byKey := map[string][]porcupine.Operation{}
	for _, o := range ops {
		// A write in doubt that nobody has read may as well never have happened.
		if key := o.board + " " + o.key; o.end != never || read[o.value] {
			byKey[key] = append(byKey[key], porcupine.Operation{Input: o, Call: o.call, Return: o.end})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if verdict := porcupine.CheckOperationsTimeout(registers, byKey[key], rig.Patience); verdict != porcupine.Ok {
			var text strings.Builder
			for _, o := range byKey[key] {
				fmt.Fprint(&text, "\n", o.Input)
			}
			problems = append(problems, fmt.Sprintf("not linearizable (%s): %s%s", verdict, key, &text))
		}
	}
	return problems
}

// A history has one client on each node, which stays with it through every fault
// and never repeats a request. All work on the same board.
type history struct {
	*arena
	began   time.Time
	count   atomic.Int64
	board   atomic.Value
	stopped atomic.Bool
	clients sync.WaitGroup

	mu  sync.Mutex
	ops []op
}

func newHistory(a *arena) *history {
	h := &history{arena: a, began: time.Now()}
	for _, n := range a.Nodes() {
		random := rand.New(rand.NewPCG(a.random.Uint64(), 0))
		h.clients.Go(func() {
			for ; !h.stopped.Load(); time.Sleep(time.Duration(random.Int64N(int64(*pace)/2 + 1))) {
				if board, ok := h.board.Load().(string); ok {
					h.act(n, board, random)
				}
			}
		})
	}
	return h
}

func (h *history) stop() {
	h.stopped.Store(true)
	h.clients.Wait()
}

func (h *history) directory() string { return filepath.Join(h.Dir, boardFolder) }

func (h *history) open(board string) {
	body := rig.Object{"id": board, "title": firstTitle, "location": rig.Object{"directory": h.directory()}}
	h.load.Call("POST", "/api/session", body, http.StatusOK)
}

// moveOn turns the clients to a board that has been opened.
func (h *history) moveOn(board string) {
	h.add(op{board: board, key: titleKey, write: true, value: firstTitle})
	h.board.Store(board)
}

func (h *history) add(o op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, o)
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

func (h *history) act(n *rig.Node, board string, random *rand.Rand) {
	count := h.count.Add(1)
	o := op{board: board, key: titleKey, value: fmt.Sprint("value ", count), node: n.Addr}
	id, session := fmt.Sprint("msg_", count/opsPerID), "/api/session/"+board
	list := func(n *rig.Node) {
		path := "/api/session?limit=200&directory=" + url.QueryEscape(h.directory())
		h.try(n, op{board: board, key: titleKey, node: n.Addr}, "GET", path, nil, `data.#(id=="`+board+`").title`)
	}
	switch random.IntN(5) {
	case 0:
		h.try(n, o, "PATCH", session, rig.Object{"title": o.value}, "")
		// A node that lags does so only for a moment, so one looks at once.
		other := h.Others(n)[random.IntN(len(h.Others(n)))]
		h.clients.Go(func() { list(other) })
	case 1:
		h.try(n, o, "GET", session, nil, "data.title")
	case 2:
		list(n)
	case 3:
		o.key = id
		h.try(n, o, "POST", session+"/prompt", rig.Object{"id": id, "text": o.value, "resume": false}, "")
	case 4:
		o.key = id
		h.try(n, o, "GET", o.itemPath(), nil, itemText)
	}
}

const itemText = "data.input.text"

func (o op) itemPath() string { return "/api/troupe/session/" + o.board + "/inbox/" + o.key }

// try records one request. A read finds its value in the reply's field.
func (h *history) try(n *rig.Node, o op, method, path string, body rig.Object, field string) {
	o.write, o.call = body != nil, h.now()
	reply, err := n.Via.TryFor(opTime, method, path, body)
	o.end = h.now()
	switch {
	case err != nil || load.NotNow(reply):
		if o.end = never; !o.write {
			return
		}
	case o.write && reply.Status == http.StatusConflict:
		o.refused = true
	case reply.Status >= http.StatusBadRequest && (o.write || reply.Status != http.StatusNotFound):
		h.t.Errorf("%s %s via %s: status %d: %s", method, path, n.Addr, reply.Status, reply.Raw)
		return
	case !o.write:
		o.value = reply.Get(field).Str
	}
	h.add(o)
}

// problems reads every value once more, and checks the whole history.
func (h *history) problems() []string {
	done := map[op]bool{}
	for _, o := range h.ops {
		if o = (op{board: o.board, key: o.key}); done[o] {
			continue
		}
		done[o] = true
		path, field := o.itemPath(), itemText
		if o.key == titleKey {
			path, field = "/api/session/"+o.board, "data.title"
		}
		o.call = h.now()
		o.value = h.load.Call("GET", path, nil, http.StatusOK, http.StatusNotFound).Get(field).Str
		o.end = h.now()
		h.add(o)
	}
	return unordered(h.ops)
}

func (h *history) String() string {
	doubts := 0
	for _, o := range h.ops {
		if o.end == never {
			doubts++
		}
	}
	return fmt.Sprintf("and %d operations for Porcupine, of which %d are in doubt", len(h.ops), doubts)
}

func TestTheModelNoticesEachAnomaly(t *testing.T) {
	write := func(key, value string, call, end int64) op {
		return op{key: key, write: true, value: value, call: call, end: end}
	}
	read := func(key, value string, call int64) op { return op{key: key, value: value, call: call, end: call + 1} }
	refusal := op{key: "msg_1", write: true, value: "y", refused: true, call: 4, end: 5}
	sound := []op{
		write(titleKey, "a", 0, 1), write(titleKey, "b", 2, never), write(titleKey, "c", 2, never),
		read(titleKey, "a", 4), read(titleKey, "b", 6),
		write("msg_1", "x", 0, never), refusal, read("msg_1", "x", 8),
	}
	rig.Equal(t, "problems in a sound history", strings.Join(unordered(sound), "\n"), "")
	for name, ops := range map[string][]op{
		"a stale read":           {write(titleKey, "a", 0, 1), write(titleKey, "b", 2, 3), read(titleKey, "a", 4)},
		"a read that goes back":  append(slices.Clone(sound), read(titleKey, "a", 8)),
		"a lost prompt":          {write("msg_1", "x", 0, 1), read("msg_1", "", 2)},
		"two writers":            {write("msg_1", "x", 0, 3), write("msg_1", "y", 1, 2), read("msg_1", "x", 4)},
		"a refusal for no cause": {write("msg_1", "x", 0, never), refusal, read("msg_1", "", 8)},
	} {
		rig.Equal(t, "problems in "+name, len(unordered(ops)), 1)
	}
}
