package actors

import "github.com/asynkron/protoactor-go/actor"

// usualStack is about what an append or a model request needs.
const usualStack = 12 << 10

// roomyDispatcher is Proto.Actor's default, a goroutine for each run of a
// mailbox, with the stack grown up front.
type roomyDispatcher struct{ actor.Dispatcher }

var dispatcher = roomyDispatcher{actor.NewDefaultDispatcher(300)}

func (roomyDispatcher) Schedule(run func()) {
	go func() {
		growStack(0)
		run()
	}()
}

// growStack makes a new goroutine grow its stack once, while there is nothing on
// it. Left alone, it copies a deep stack three times, which was a tenth of a
// turn's CPU.
//
//go:noinline
func growStack(i int) byte {
	var frame [usualStack]byte
	return frame[i]
}
