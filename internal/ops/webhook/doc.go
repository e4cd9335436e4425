// Package webhook tells a receiver when a turn has finished, and when a session
// needs a person. docs/operating.md is its manual.
//
// It guarantees:
//  1. A notice is in the journal before the event that it tells of, and leaves it
//     only when the receiver has taken it or three days have passed. No crash loses one.
//  2. A notice whose event never landed is not sent, unless its session is gone.
//  3. A notice always has the same id and body. Those of one session go in order.
//  4. Whatever the receiver does, no session waits for it, and it costs a bounded
//     number of connections, requests and bytes of memory.
//
// Each session with notices has a stream of its own for them, its outbox, and the
// outboxes are listed by when they are due. No other session is ever read.
//
// Callers owe it a call of [Announce] before every append, or of [Standby.Announce]
// on a host with no receiver, and one [Sender.Run] at a time for each journal. A
// second one only repeats notices.
package webhook
