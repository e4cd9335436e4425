// Package process starts the programs of tool calls and ends them whole.
//
// A [Tree] is every process that one call caused. The package guarantees:
//
//  1. [Tree.Stop] and [Reap] report success only after they have seen the tree
//     empty. No timer declares it so. Zombies count as gone.
//  2. A tree can be found by its marker alone, also after its manager has died.
//  3. A pid is signalled only while it names the process that was found.
//
// Callers must journal a unique marker before the first [Tree.Start], call Stop
// on every tree, and pass an Output that does not block for long.
//
// # What belongs to a tree
//
// Where the host's cgroup (version 2) is writable, each tree starts in a
// cgroup beneath it, which setsid, a double fork and env -i do not leave.
//
// Elsewhere the process table is searched. A process belongs to the tree if it
// carries the tree's label, in TROUPE_TREES or as an inherited descriptor, if
// it is in the session of a root, or if its parent or its session's leader
// belongs. To escape, it must lose all of these. Reap does not know the roots'
// sessions; [ReapOrphans] can be told them.
//
// Work that a command hands to a daemon outside the tree, such as a container,
// is not part of it.
//
// # macOS
//
// macOS has no cgroups and no label descriptor, and may hide the environment
// of system programs, so an orphan that has left its session can escape.
// Without pidfds, a pid could be reused between the check and the signal.
package process
