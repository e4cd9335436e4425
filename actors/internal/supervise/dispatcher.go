package supervise

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/internal/base/stack"
)

// throughput is Proto.Actor's default for the messages between two yields.
const throughput = 300

// dispatcher runs a mailbox on a goroutine of its own, as Proto.Actor's default does.
type dispatcher struct{}

var _ actor.Dispatcher = dispatcher{}

func (dispatcher) Throughput() int { return throughput }

func (d dispatcher) Schedule(runMailbox func()) {
	go func() {
		returned := false
		defer func() {
			// A tool has called runtime.Goexit. Nothing else would ever run the mailbox
			// again, so its actor could never be stopped.
			if !returned {
				d.Schedule(runMailbox)
			}
		}()
		stack.Grow()
		runMailbox()
		returned = true
	}()
}
