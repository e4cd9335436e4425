// Package snapshot records the files of a workspace, compares the records, puts
// files back, and carries a managed workspace to another node. It runs no git.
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
//  5. It leaves [Store.MinFreeBytes] free, except for a managed root's small
//     writes and a compaction on a disk that is low already.
//
// Callers must give it sole use of the data folder, and always spell a root with the
// same absolute path. A snapshot is not atomic: a file that is written meanwhile may be
// caught half-way. Snapshots are kept until [Store.Keep] or [Store.ForgetOthers].
//
// # Managed roots
//
// After [Store.Manage], a snapshot holds all that [Store.Checkout] needs to make the root
// again: also its git directories, but for locks and the alternates that name the mirror,
// and its large files. Undo does not see .git. [Store.Unkept] names what is missing although
// git does not ignore it. Times, owners, extended attributes and hard links are not kept.
//
// A managed root's pack is snapshots/managed/NAME.pack, and holds only what the pack of its
// repository, snapshots/bases/NAME.pack, lacks. Both are caches on one node's own disk:
// [Store.TakeBase] makes a base again, and [Store.Import] the rest.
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
// The low 12 bits of the permissions are the mode. Only managed roots use the others: the
// top one says that the key names a list of chunks, each key[32] length[4], and the next
// three are a form, in which git's loose objects and index are stored by what they mean.
//
// A link's permissions are zero. What is skipped has a [Reason] in their place,
// and its key is zero or a digest of sizes and times, which names no object.
// A snapshot's id is the key of the root's tree, in hex.
//
// A batch is synced before the next begins, so only the last can be torn.
// Opening a pack checks that one in full, and cuts off whatever follows the
// last sound commit. Every read checks the body against its key.
//
// # Exports, version 1
//
// An export is one Zstandard frame. Lengths and offsets in it are varints.
//
//	export   = begin (object* snapshot)*
//	begin    = 'b' 0x01 from[32] 0x00
//	snapshot = 's' key[32] 0x00
//	object   = 'o' length bytes
//	         | 'd' count[1] key[32]* length delta   against those objects, joined
//	         | 'g' state[35] length delta           against the git trees of that index
//	delta    = (length bytes offset length)*        new bytes, and then a run of the source
//
// An object's key is not sent. The importer computes it, and checks that each snapshot is complete.
//
// # Shared stores
//
// The nodes of a cluster keep their packs in the folder troupe of the workspace's
// git directory. NODE.pack has one writer and holds every object of that node's
// snapshots, so no locks are needed. @HASH.pack was moved there by [Store.Share]
// and has no writer. A node reads the others' packs and never cuts them.
package snapshot
