// Package route takes calls to other nodes, over Proto.Actor's remoting. Operations on
// sessions, drains and the HTTP server's forwarded requests all go this one way.
//
// The network keeps messages in order but may lose them, and a call may take any time:
//
//	caller         callee
//	Request   ──▶  performs it, once
//	Probe     ──▶  Working, the Reply again, or Unknown, which asks for the Request again
//	          ◀──  Chunk, for a streamed reply
//	Credit    ──▶  may send more chunks
//	Resend    ──▶  sends chunks again, which Working or Reply has shown to be lost
//	Cancel    ──▶  stops a stream
//	          ◀──  Reply
//	Ack       ──▶  forgets the reply
//
// The package guarantees:
//
//  1. A request that is not repeatable is performed at most once, whatever is lost,
//     delayed or restarted.
//  2. A session's answer comes only when the asking node has applied all that the owner had.
//  3. A stream arrives whole and in order, or ends with an error. Neither node holds more
//     than one window of it.
//  4. A call for this node is not encoded.
//  5. A node of another protocol version or data format is refused, and both sides say why.
//     One whose record in the log has an older format is sent nothing at all.
package route
