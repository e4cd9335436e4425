// Package backup writes, checks and restores backups.
//
// It guarantees that a backup which is damaged or cut off never passes for a whole
// one, and that [Restore] deletes nothing and touches no folder before it has read
// the backup to its end. It knows nothing of sessions: whoever writes a backup must
// make sure that the copied sessions are safe to run.
//
// # Format, version 1
//
//	backup = "troupe backup 1\n" snappy(frame* end sha256[32])
//	frame  = length[4] (length[4] part)+
//
// snappy is Snappy's framing format, lengths are big-endian, and the SHA-256 is
// that of the frames. A frame's first part is a [header] in JSON, and its kind says
// what the others are:
//
//	begin     none; the header has the format of the journal's records
//	update    a listing's data, a recovery note, a blob's chunk, and the records
//	pack      the next bytes of a workspace's snapshots
//	progress  none
//	failure   none; the host has given up
//	end       none; the header has the report
package backup
