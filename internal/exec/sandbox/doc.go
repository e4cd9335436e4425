// Package sandbox starts commands under a [policy.Policy].
//
// A confined command is started by a box: a small process, our own executable again, that
// confines itself once and then forks on request. So a command costs no start of a
// program of ours. A [Pool] has one box for each distinct policy. The package guarantees:
//
//  1. A command runs under its policy or not at all. No failure weakens a level.
//  2. A command is started at most once, also when its box dies under the request.
//  3. A box that has died or stalled is replaced by the next start.
//  4. No box outlives the process that has the pool.
//
// Package box is the other end, and package wire has the messages between them.
package sandbox
