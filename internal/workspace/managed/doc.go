// Package managed keeps the workspaces that the host owns: private clones whose files are in
// the journal, and on a disk only while they are used. It joins a workspace's record, its
// mirror, its snapshots and their durable copy, the chain of checkpoints.
//
// It guarantees:
//
//  1. Only a workspace's home touches its files or adds to its chain.
//  2. A workspace is ready only once its first checkpoint is durable. A creation that fails
//     leaves nothing. What a crash leaves of a creation or a deletion is erased.
//  3. A checkout is used only if the chain's last checkpoint was taken of that very copy, and
//     no power cut can have left it older. Any other is made anew.
//  4. A checkout leaves the disk only while nothing uses it, and its last checkpoint holds all
//     of it but ignored files. A stale copy with anything else is set aside, and not erased.
//  5. Making ignored files again changes no file that a checkpoint holds.
//
// # On disk
//
//	workspaces/ID          the checkout
//	workspaces/.marks/ID   which copy it is, and whether it was synced
//	workspaces/.stale/ID   a copy that was set aside
//	workspaces/.trash/     what is being removed, or is needed only for a moment
package managed
