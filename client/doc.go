// Package client drives a Troupe or OpenCode 2 server, and follows a turn across
// lost connections.
//
// [New] connects to a server or a cluster that someone else runs. A [Server] starts
// one of your own. [Client.Prompt] returns a [Turn], whose events are an iterator.
// [Client.StartTurn] can also wait for background subagents.
//
// It guarantees that:
//
//  1. One call of Prompt never becomes two prompts, even if its response is lost.
//  2. A turn yields each piece of text, each call, each result and each request
//     once, also across lost connections.
//  3. A turn that needs a person says so: with [EventAsked] for an approval or a
//     question, and with a [*BlockedError] for a budget's pause and the like.
//  4. A turn on an owned server ends only with its own outcome, with the exit of
//     the process, or because its caller ends it.
//  5. [Turn.Stop] and [Client.Close] never wait for a recovery.
//
// Callers must close every client, stop every [Server], answer every request that a
// turn yields, and ignore kinds of [Event] that they do not know.
package client
