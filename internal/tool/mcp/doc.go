// Package mcp runs the MCP servers of each directory and user, and calls their tools.
//
// The package guarantees:
//
//  1. A call runs at most once. It is sent again only if the server has refused it for
//     its expired session. If it may have run and has no answer, its error wraps [ErrInDoubt].
//  2. A cancelled call is cancelled at the server and given the grace period.
//     Its late answer is ignored.
//  3. A server that hangs, crashes or floods fails only its own calls, and is
//     started again, ever more slowly.
//  4. A local server runs in a process tree, so it does not outlive the host.
//  5. Numbers in arguments, results and schemas keep all their digits.
//  6. No connection, process or run-time change is shared between users, and one user
//     leaves room for the others' servers.
//  7. A server that a member has added reaches only what their sandbox does. One that the
//     host has configured keeps its secrets from them.
//
// Callers must check permissions before a call, limit the size of the result that
// they keep, and call [Pool.Close] before they close the process manager. Neither
// side modifies a value after passing it to the other.
package mcp
