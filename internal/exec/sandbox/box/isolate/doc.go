// Package isolate is the level workspace in namespaces: the part that runs in the box.
//
// It guarantees that a command finds only the files that its policy grants, with the rights
// that [policy.Policy.CheckRead] and CheckWrite give them, that it cannot undo its mounts,
// and that its network is a loopback of its own. The pool reaches that loopback through
// sockets that the box makes on request.
//
// A mount cannot cover a path that does not exist. So a hidden or frozen path that is
// missing from a writable folder can be created, and is covered from the next command on.
package isolate
