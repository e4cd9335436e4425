// Package actors is the Troupe host, for programs that embed it. [Open] a data
// folder, [Host.Create] a session, [Host.Subscribe] to it and [Host.Prompt] it.
//
// A host guarantees:
//
//  1. What a method has acknowledged is on disk, and outlives a crash.
//  2. A tool call with effects runs at most once. If a crash leaves its outcome
//     in doubt, the session says so and waits.
//  3. A session reports a cancel only after its model stream, its tools and
//     their whole process trees have ended.
//  4. Subscribers see an event only after its sync, and never miss one silently.
//
// Callers owe it a [Host.Close], and tools that return when their context ends.
// Errors wrap the kinds in package session.
//
// Inside, the host spreads sessions over shards. A shard activates, restarts and
// passivates its sessions' coordinators. A coordinator is a thin shell around
// the pure rules in internal/lifecycle, and supervises the runners that wait for
// models and tools on its behalf.
package actors
