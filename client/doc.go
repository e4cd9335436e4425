// Package client drives a Troupe or OpenCode 2 server, and does not give up on
// a turn that is still running.
//
// [New] reaches a server or a cluster that someone else runs. A [Server] starts
// one of your own. [Client.Prompt] returns a [Turn], whose events are an iterator.
//
// It guarantees that:
//
//  1. One call of Prompt never becomes two prompts, whatever happens to its answer.
//  2. A turn yields each piece of text, each call, each result and each request
//     once, also across lost connections.
//  3. A turn on an owned server ends only by its own outcome, by the exit of the
//     process, or at its caller's wish.
//  4. [Turn.Stop] and [Client.Close] never wait for a recovery.
//
// Callers owe it a Close for every client, a Stop for every [Server], and an answer
// to every request that a turn yields. They skip kinds of [Event] that they do not know.
package client
