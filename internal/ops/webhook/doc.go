// Package webhook tells a receiver when a turn or a task has finished, and when a
// session needs a person.
//
// It guarantees:
//  1. A notice is journaled before the event that it reports. It is removed only when the
//     receiver has accepted it, or three days have passed. No crash loses one. A task's
//     notice comes after its end instead, and the task repeats [AnnounceTask] until that succeeds.
//  2. A notice whose event was never journaled is not sent, unless its session is deleted.
//  3. A notice always has the same id and body. Those of one session go in order.
//  4. Whatever the receiver does, no session waits for it, and it costs a bounded
//     number of connections, requests and bytes of memory.
//
// Each session with notices has a stream of its own for them, its outbox, and the
// outboxes are listed by when they are due. No other session is ever read.
//
// Callers must call [Announce] before every append, or [Standby.Announce] on a host with no
// receiver. They should have one [Sender.Run] at a time for each journal, though a second one
// does no more harm than to repeat notices.
package webhook
