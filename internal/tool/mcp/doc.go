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
// Callers must check permissions before a call, limit the size of the result that
// they keep, and call [Pool.Close] before they close the process manager. Neither
// side modifies a value after passing it to the other.
package mcp
