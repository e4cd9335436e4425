// Package checkpoint keeps the durable copy of managed workspaces: each one's chain of
// checkpoints, and the base packs that the workspaces of one repository share. What they
// hold is opaque to it.
//
// A chain is the stream that has the workspace's id as its name. A small checkpoint is one
// record there. A larger one, and every base pack, is first stored in parts of bounded size.
// Each part is a stream, which has either its bytes or the name of an object in a bucket.
// So the journal knows of every object, and no bucket is ever listed.
//
// It guarantees:
//
//  1. A checkpoint counts only once all of it is durable, and a rewrite replaces a chain
//     in one append. A crash leaves the chain as it was before or after.
//  2. The log itself refuses a writer that is no longer the workspace's home.
//  3. A reader gets no byte that does not match its checksum.
//  4. A base is freed with its last workspace, and never under a new one.
//  5. Parts that a crash has left behind are freed when their chain is next opened or
//     deleted, and those of a base when it is next added to or freed.
//  6. No part is written into the room that the disk must keep free.
//  7. A copy for a backup needs no bucket. One that damage has cut short says so in its chain.
package checkpoint
