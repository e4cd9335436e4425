// Package keeper runs a host's commands in a process that can outlive the host.
//
// The keeper is the host's own executable, started again for the first command. This
// package's init takes it over, so a program that embeds the host has nothing to call.
// The host has only the [Client]. The package guarantees:
//
//  1. When the host goes, however it goes, its trees are killed at once. Only durable trees
//     wait for the next host, and for no longer than [Options.Reattach].
//  2. All that a host has sent takes effect before the next host is served. So a marker that
//     is found reserved has never been started, and a Stop that was sent runs to its end.
//  3. A tree that was cut short never looks like one that has exited.
//  4. When a [Client.Lease] runs out, every tree is killed, even if the host is frozen or gone.
//  5. An attached host gets all of a command's output. What is held for the next is redacted,
//     and bounded for each command and in total. If none comes in time, its ends are left in
//     the data folder until they are released.
//  6. A keeper that dies or stops answering is replaced, and its trees are seen gone before
//     their callers get [exec.ErrLost].
//  7. The keeper serves only a host that can read the data folder, and one at a time.
//
// # The protocol
//
// Requests and replies are lines of JSON on one Unix socket. Each command's output comes
// through a pipe of its own, followed by its exit, so a flood delays only its own command.
//
// An upgraded host talks to the keeper of the program before it. So a message may gain
// fields and operations, but never changes the meaning of one. A keeper refuses an operation
// that it does not know, and a sandbox with a field that it does not know.
//
// On macOS the keeper is started by path, so the executable must still be there.
package keeper
