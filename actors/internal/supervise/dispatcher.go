package supervise

import "github.com/asynkron/protoactor-go/actor"

const (
	// usualStack is about what an append or a model call needs.
	usualStack = 12 << 10
	// throughput is Proto.Actor's default for the messages between two yields.
	throughput = 300
)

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
		growStack(0)
		runMailbox()
		returned = true
	}()
}

// growStack makes a new goroutine grow its stack once, while there is nothing on it. Left
// alone, it copies a deep stack three times, which costs a tenth of a turn's CPU.
//
//go:noinline
func growStack(i int) byte {
	var frame [usualStack]byte
	return frame[i]
}
