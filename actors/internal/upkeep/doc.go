// Package upkeep does the work of a host that belongs to no one session.
//
//   - [Sweeper] wakes the sessions that have something left to do.
//   - [Retention] deletes old sessions.
//   - [Releaser] stops the programs of directories that are no longer used.
//   - [Gate] holds new prompts back under overload, and [Readiness] says whether the host
//     takes new work at all.
//   - [Vitals] reads the figures that metrics show.
//   - [Backups] copies and checks a running host's data, and [Repair] rebuilds a stopped one's.
//
// It guarantees that a running host's sessions change only through requests, so each session
// still decides for itself. Backups and checks read the journal directly and wake no session.
// Each Run method starts no goroutine, and returns when its context ends.
package upkeep
