// Package port is where a host meets a cluster and Troupe's own server, outside its
// public API. A host and a cluster do not import each other, and the comments here
// are all that each may assume of the other.
//
// A host uses the small interfaces of a [Node], and never asks whether it is in a
// cluster: [Single] gives them the trivial forms of a cluster of one.
package port

// MaxInstructionBytes bounds the value of one instruction entry, as compact JSON.
const MaxInstructionBytes = 64 << 10
