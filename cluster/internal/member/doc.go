// Package member knows which nodes are alive, and keeps this node among them.
//
// Each node holds a lease, which it renews by appending a [Record] to the log of nodes.
// A [Table] follows that log, and [Self] writes this node's records.
//
// The package guarantees:
//
//  1. A lease is ended only by an append that a renewal would have refused.
//  2. A node stops its work before another can end its lease.
//  3. A lease that has lapsed is never taken up again. The node joins with a new one.
//  4. A node whose clock is too far from the others' takes no sessions.
//  5. A node that restarts before its lease is ended keeps its sessions, since its keeper
//     may still be running their commands.
package member
