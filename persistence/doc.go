// Package persistence is Troupe's journal: named streams of opaque records in
// Pebble. It knows nothing of agents.
//
// It guarantees:
//
//  1. An append is atomic, with its index entries, and is on disk when it
//     returns nil. Concurrent appends share syncs.
//  2. A stream's sequence numbers have no gaps and its epochs never fall. Both
//     are checked on append and again on replay.
//  3. No reader sees a write before it is synced. Pebble exposes writes earlier,
//     so replay stops at the synced head and index scans end with a barrier.
//  4. After a failed write nothing more is written or acknowledged. Only
//     opening the folder again tells whether that write landed.
//  5. One process at a time has a data folder, and none opens a newer format.
//  6. Damage is never taken for an earlier state. Open refuses a folder whose log
//     lacks a synced write, and a read of a damaged block fails.
//
// Callers must have one appender per stream at a time. After an error other than
// a refusal, they must read the head before they append again.
package persistence
