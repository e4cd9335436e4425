// Package replica stores sessions in the replicated log, and keeps this node's copy of it.
//
// Every commit is one entry in one of the log's partitions. A node follows all of them,
// for the lists, the recovery index and live events. It copies a stream's content into
// Pebble only once it has served that stream.
//
// The package guarantees:
//
//  1. Each entry of a stream is appended on condition that it follows the one that its
//     writer saw last, and names that one's hash. So a claim fences the previous owner
//     in the log, whatever any clock says, and a stream with a hole is never served.
//  2. A session is claimed from a node only after that node's lease has been ended.
//  3. A write returns only when this node has applied it.
//  4. A stream's commits and deltas are published in order.
package replica
