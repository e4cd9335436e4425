package sandbox

import (
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
)

// maxRefusals is how many different refusals a box remembers, and so the most that a command is told.
const maxRefusals = 8

// refusals holds the latest connections that a box was refused. It is safe for concurrent use.
type refusals struct {
	mu     sync.Mutex
	count  uint64
	latest []refusal // oldest first
}

type refusal struct {
	text   string
	number uint64
}

func (r *refusals) add(refused *proxy.Refusal) {
	text := refused.Error()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	r.latest = slices.DeleteFunc(r.latest, func(old refusal) bool { return old.text == text })
	r.latest = append(r.latest, refusal{text, r.count})
	r.latest = r.latest[max(0, len(r.latest)-maxRefusals):]
}

// begin returns a function that gives a line for each refusal from now on.
func (r *refusals) begin() func() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.count
	return func() string {
		r.mu.Lock()
		defer r.mu.Unlock()
		var lines strings.Builder
		for _, refused := range r.latest {
			if refused.number > before {
				lines.WriteString("[" + refused.text + "]\n")
			}
		}
		return lines.String()
	}
}
