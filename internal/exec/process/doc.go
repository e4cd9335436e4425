// Package process starts the programs of tool calls and ends them whole.
//
// A [Tree] is every process that one call caused. The package guarantees:
//
//  1. [Tree.Stop] and [Manager.Reap] report success only after they have seen
//     the tree empty. No timer declares it so. Zombies count as gone.
//  2. A tree can be found by its marker alone, also by a later host.
//  3. When the host dies, however it dies, a watchdog kills every tree.
//  4. A pid is signalled only while it names the process that was found.
//  5. When a [Manager.Lease] runs out, the watchdog kills every tree, even if the
//     host is frozen.
//
// Callers must journal a unique marker before the first [Tree.Start], call Stop
// on every tree, and pass an Output that does not block.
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
// sessions; the watchdog does.
//
// Work that a command hands to a daemon outside the tree, such as a container,
// is not part of it.
//
// # The watchdog
//
// The watchdog is the host's own executable, started again. This package's
// init takes it over, so a program that embeds the host has nothing to call.
//
// # macOS
//
// macOS has no cgroups and no label descriptor, and may hide the environment
// of system programs, so an orphan that has left its session can escape.
// Without pidfds, a pid could be reused between the check and the signal. The
// watchdog is started by path, so the executable must still be there.
package process
