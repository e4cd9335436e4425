// Package feed brings a session's events to those who listen to it.
//
// A coordinator gives its events to a [Publisher]. On a single node they go straight to the
// [Hub], on the coordinator's goroutine, so they reach every listener before the request that
// caused them is answered. In a cluster each node's [Mirror] takes them from the replicated
// log and gives them to that node's hub.
//
// The package guarantees:
//
//  1. A listener gets a session's events in journal order.
//  2. The deltas of a part have no gap and no repeat. Once they have begun, they go on to the
//     end of the part's text before the event that ends the part.
//  3. A journaled event is never skipped silently. A [Subscription] that would miss one
//     fails instead, and a [LogReader] reads it from the journal.
//  4. A command's [Output] is redacted, and bounded in rate and size whatever it prints.
//
// Callers owe it listeners that never block, and one call at a time for each session.
package feed
