// Package record keeps tables of small JSON records in the journal, each record in a
// stream of its own, which any node of a cluster may change.
//
// It guarantees:
//
//  1. A record is created once, however many nodes race to do so.
//  2. A change is made only to the version that it was derived from, also if the record
//     was deleted and its id used again meanwhile.
//  3. A write that returns nil is durable, and the lists show it. One whose append is in
//     doubt is read back, and is never made twice. If even that fails, the error wraps
//     [session.ErrUnavailable], and the write may have been made.
//  4. A record takes a bounded space, however often it changes.
//  5. In a restored or repaired copy, a record is what its [Kind] says that it becomes.
package record
