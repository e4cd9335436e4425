// Package reclaim frees the snapshots that no session needs.
//
// A session needs those that its transcript names, as far as no committed revert has cut it, and
// those of its staged revert. That includes a fork's copies, and places that it has moved from.
// A pass finds them in the journal, so nothing has to be counted when sessions change, and a
// crash at any point only leaves the work to the next pass.
//
// It guarantees:
//
//  1. No snapshot is freed that a session needs. If any session cannot be read, none is freed.
//  2. Nor is one that is about to be needed. A step holds what it takes until its end is in
//     the journal, and a pass keeps all that is taken after it began. A fork is whole while its
//     origin still has the messages, or fails, and a pass looks for new forks last of all.
//  3. A session is read again only if it has changed, or if another has left its workspace
//     and its snapshots are no longer in memory. A pack is looked into only if it or its sessions have changed.
//
// In a cluster every node makes passes, each over its own packs and the workspaces whose home it is.
package reclaim
