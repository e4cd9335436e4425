// Package pebbledb opens Pebble stores so that damage is never taken for an earlier
// state, and salvages the stores that are damaged.
//
// Pebble stops reading its newest write-ahead log, and its manifest, at the first
// record that it cannot read. That is right after a power cut, which tears only an
// unacknowledged write, and wrong after damage. To tell the two apart, each store
// has a witness: a small file with the synced length and the checksum of each log and
// manifest. It is rewritten after a sync and before that sync returns, so it is never
// ahead of the disk.
//
// It guarantees:
//
//  1. [Open] refuses, and leaves as it is, a store whose logs or manifest lack
//     anything that the witness has seen, or one of whose tables is missing or cut.
//     It creates a store only where [Prepare] has asked for one.
//  2. When a process is killed, the witness has seen every synced write. It is synced
//     in the background, so after a power cut it may lack the last second's.
//  3. A torn write is not taken for damage. The exception is a store with no witness,
//     where any record that was begun and cannot be read counts as damage.
//  4. [Open] returns when the disk refuses its writes.
//  5. [Repair] changes no file of the damaged store, and can be run again after a crash.
//
// Blocks of tables have checksums of their own, which Pebble checks at each read.
// Callers must hold a lock that keeps other processes out of the store.
package pebbledb
