// Package vault stores each user's provider keys, git credentials, git author and variables.
//
// It guarantees:
//
//  1. A value is stored only sealed, and opens only for the user, kind and name that it was
//     stored under. An [Entry] and an error never hold one.
//  2. Reading takes no I/O while a user's secrets stay as they are. A change is seen as soon as
//     this node has learnt of it.
//  3. A value that does not open is reported with [ErrLocked], and never taken to be absent. It is
//     kept, and opens again once its key is back.
//  4. A user's variables are only in the environment of what that user's [Store.Executor] starts,
//     and their values are redacted only by that user's list.
//
// An owner is a user's id, or "" for the built-in admin.
package vault
