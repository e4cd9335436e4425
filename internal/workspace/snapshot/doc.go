// Package snapshot records the files of a workspace, compares the records, and
// puts files back. It needs no git, and only a shared store writes to a
// checkout's git directory.
//
// The package guarantees:
//
//  1. A snapshot shows the files as they were after [Store.Take] was called,
//     and is on disk when it returns.
//  2. What a snapshot leaves out (ignored, too large, unreadable or special
//     files, the data folder and [Store.Hidden]) is recorded by name as skipped. A path that
//     is skipped on either side never counts as changed and is never written.
//  3. [Store.Restore] changes nothing unless every file is as expected.
//  4. A workspace whose mount hangs blocks no call, except a Restore that has
//     begun to write. Scans keep at most 8 threads stuck in it.
//
// Callers must give it sole use of the data folder, and always spell a root with the
// same absolute path. A snapshot is not atomic: a file that is written meanwhile may be
// caught half-way. Snapshots are kept until [Store.Forget].
//
// # Format, version 1
//
// A workspace has one append-only file, snapshots/NAME.pack, where NAME is the
// first 16 bytes of the SHA-256 of its root, in hex. Numbers are big-endian.
//
//	pack   = "troupe snapshots 1\n" batch*
//	batch  = object+ commit
//	object = key[32] length[4] crc[4] body[length]
//	commit = zero[32] zero[4] crc[4]
//
// The crc is the CRC-32C of the 36 bytes before it. A body is a Snappy block,
// and its key is the SHA-256 of what that decodes to: a file's bytes, a link's
// target, or a directory's tree.
//
//	tree  = entry*, in the byte order of their names
//	entry = kind[1] permissions[2] key[32] name 0x00
//	kind  = 'f' file | 'l' link | 'd' directory | 's' skipped
//
// A link's permissions are zero. What is skipped has a [Reason] in their place,
// and its key is zero or a digest of sizes and times, which names no object.
// A snapshot's id is the key of the root's tree, in hex.
//
// A batch is synced before the next begins, so only the last can be torn.
// Opening a pack checks that one in full, and cuts off whatever follows the
// last sound commit. Every read checks the body against its key.
//
// # Shared stores
//
// The nodes of a cluster keep their packs in the folder troupe of the workspace's
// git directory. NODE.pack has one writer and holds every object of that node's
// snapshots, so no locks are needed. @HASH.pack was moved there by [Store.Share]
// and has no writer. A node reads the others' packs and never cuts them.
package snapshot
