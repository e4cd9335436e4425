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
	// recordedFolder is the directory of the sessions whose histories are recorded.
	recordedFolder = "boards"
	firstTitle     = "first"
	// titleKey stands for a session's title. Its other keys are the ids of prompts.
	titleKey = "title"
	// The clients race for each prompt id with this many operations.
	opsPerID = 8
	// opTime is how long a client waits before it counts an operation as in doubt.
	opTime = 3 * time.Second
	never  = math.MaxInt64
)

// An op reads or writes one value. A title takes every write. An id takes the first
// text that is admitted under it, and refuses any other.
type op struct {
	sessionID, key string
	write          bool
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

// linearizabilityProblems describes each value whose operations fit no order in which
// one host could have run them. The last read of each id must come after all else.
func linearizabilityProblems(ops []op) (problems []string) {
	read := map[string]bool{}
	for _, o := range ops {
		read[o.value] = read[o.value] || !o.write
	}
	byKey := map[string][]porcupine.Operation{}
	for _, o := range ops {
		// A write in doubt that nobody has read may as well never have happened.
		if key := o.sessionID + " " + o.key; o.end != never || read[o.value] {
			byKey[key] = append(byKey[key], porcupine.Operation{Input: o, Call: o.call, Return: o.end})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if verdict := porcupine.CheckOperationsTimeout(registers, byKey[key], rig.Timeout); verdict != porcupine.Ok {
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
// and never repeats a request. All work on the same session.
type history struct {
	*loadedCluster
	began     time.Time
	count     atomic.Int64
	sessionID atomic.Value
	stopped   atomic.Bool
	clients   sync.WaitGroup

	mu  sync.Mutex
	ops []op
}

func newHistory(a *loadedCluster) *history {
	h := &history{loadedCluster: a, began: time.Now()}
	for _, n := range a.Nodes() {
		random := rand.New(rand.NewPCG(a.random.Uint64(), 0))
		h.clients.Go(func() {
			for ; !h.stopped.Load(); time.Sleep(time.Duration(random.Int64N(int64(*pace)/2 + 1))) {
				if sessionID, ok := h.sessionID.Load().(string); ok {
					h.act(n, sessionID, random)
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

func (h *history) directory() string { return filepath.Join(h.Dir, recordedFolder) }

func (h *history) open(sessionID string) {
	body := rig.Object{"id": sessionID, "title": firstTitle, "location": rig.Object{"directory": h.directory()}}
	h.load.Call("POST", "/api/session", body, http.StatusOK)
}

// switchTo points the clients at a session that has been opened.
func (h *history) switchTo(sessionID string) {
	h.add(op{sessionID: sessionID, key: titleKey, write: true, value: firstTitle})
	h.sessionID.Store(sessionID)
}

func (h *history) add(o op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, o)
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

func (h *history) act(n *rig.Node, sessionID string, random *rand.Rand) {
	count := h.count.Add(1)
	o := op{sessionID: sessionID, key: titleKey, value: fmt.Sprint("value ", count), node: n.Addr}
	id, session := fmt.Sprint("msg_", count/opsPerID), "/api/session/"+sessionID
	list := func(n *rig.Node) {
		path := "/api/session?limit=200&directory=" + url.QueryEscape(h.directory())
		h.try(n, op{sessionID: sessionID, key: titleKey, node: n.Addr}, "GET", path, nil, `data.#(id=="`+sessionID+`").title`)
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

func (o op) itemPath() string { return "/api/troupe/session/" + o.sessionID + "/inbox/" + o.key }

// try records one request. A read finds its value in the reply's field.
func (h *history) try(n *rig.Node, o op, method, path string, body rig.Object, field string) {
	o.write, o.call = body != nil, h.now()
	reply, err := n.Via.TryFor(opTime, method, path, body)
	o.end = h.now()
	switch {
	case err != nil || load.IsRetryable(reply):
		if !o.write {
			return
		}
		o.end = never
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
	for _, earlier := range h.ops {
		o := op{sessionID: earlier.sessionID, key: earlier.key}
		if done[o] {
			continue
		}
		done[o] = true
		path, field := o.itemPath(), itemText
		if o.key == titleKey {
			path, field = "/api/session/"+o.sessionID, "data.title"
		}
		o.call = h.now()
		o.value = h.load.Call("GET", path, nil, http.StatusOK, http.StatusNotFound).Get(field).Str
		o.end = h.now()
		h.add(o)
	}
	return linearizabilityProblems(h.ops)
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
	rig.Equal(t, "problems in a sound history", strings.Join(linearizabilityProblems(sound), "\n"), "")
	for name, ops := range map[string][]op{
		"a stale read":           {write(titleKey, "a", 0, 1), write(titleKey, "b", 2, 3), read(titleKey, "a", 4)},
		"a read that goes back":  append(slices.Clone(sound), read(titleKey, "a", 8)),
		"a lost prompt":          {write("msg_1", "x", 0, 1), read("msg_1", "", 2)},
		"two writers":            {write("msg_1", "x", 0, 3), write("msg_1", "y", 1, 2), read("msg_1", "x", 4)},
		"a refusal for no cause": {write("msg_1", "x", 0, never), refusal, read("msg_1", "", 8)},
	} {
		rig.Equal(t, "problems in "+name, len(linearizabilityProblems(ops)), 1)
	}
}
