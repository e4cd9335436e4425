// Package mcp runs the MCP servers of each directory and calls their tools.
//
// The package guarantees:
//
//  1. A call is sent at most once. If it may have reached the server and has no
//     answer, its error wraps [ErrInDoubt].
//  2. A cancelled call is cancelled at the server and given the grace period.
//     Its late answer is ignored.
//  3. A server that hangs, crashes or floods fails only its own calls, and is
//     started again, ever more slowly.
//  4. A local server runs in a process tree, so it does not outlive the host.
//
// Callers owe it the permission check before a call, a limit on the size of the
// result that they keep, and a [Pool.Close] before they close the process
// manager. What they pass in and what they get back is never modified, by
// either side.
package mcp
