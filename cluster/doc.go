// Package cluster makes several hosts act as one. Give a [Config] to
// actors.Options.Cluster. docs/how-to/cluster.md is the manual.
//
// Every commit is one message of a replicated log, which JetStream keeps in
// partitions. Each node follows the whole log, for the lists, the recovery index
// and live events, and copies into Pebble the sessions that it has served.
// Requests go to a session's owner as protobuf messages, over Proto.Actor's remoting.
//
// This package only wires its internal packages together: broker keeps the log, trust
// lets nodes recognise each other, member holds the leases, replica stores sessions in
// the log, and route carries calls.
//
// The package guarantees:
//
//  1. An append is acknowledged once a majority of the replicas have synced it.
//  2. Each entry of a stream is appended on condition that it follows the one
//     that its writer saw last, and names that one's hash. So a claim fences the
//     previous owner in the store, whatever any clock says.
//  3. A session is claimed from a node only after that node's lease has been
//     ended, by an append that a renewal would have refused.
//  4. A node stops its work before its lease can be ended, and a lease that has
//     lapsed is never taken up again: the node joins anew, and owns nothing.
//  5. An answer comes only when the asking node has applied all that the owner had.
//
// Operators owe it three voters that do not change, and the same workspaces at
// the same paths on the nodes that are to serve them.
package cluster
