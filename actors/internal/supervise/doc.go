// Package supervise keeps a node's sessions in memory, as a tree of actors:
//
//	supervisor ▶ shards ▶ coordinators ▶ runners
//
// A shard activates and passivates its share of the sessions. A coordinator carries out
// what the driver of one session asks for, and waits for the journal and nothing else. A
// runner does one stretch of slow work, such as a model call or a tool call.
//
// Nothing here recovers its own panic. A failure goes to the actor above, which decides:
//
//  1. A failed runner is stopped, after its finalizer, and counts as work that has ended
//     without a report. If it was part of a turn, the session becomes unknown.
//  2. A failed coordinator is restarted from the journal, with back-off if it keeps
//     failing. Its runners are stopped at once, and the requests that it has taken get
//     [session.ErrUnavailable]. Those still in its mailbox wait for the restart,
//     and get the same error if it fails again before it comes to them.
//  3. A failed shard is resumed, and sets its books right. Its sessions do not notice,
//     and no request is lost.
//
// Every request is answered once, however it races with passivation or a failure.
package supervise
