package persistence

import "github.com/cockroachdb/pebble/v2"

// Recoverable walks the recovery index: the streams whose latest commit left a
// note. A note is valid only during the call. Visit may see writes that are not yet
// synced, so show what it saw to others only after Recoverable has returned nil.
func (j *Journal) Recoverable(visit func(stream string, note []byte)) error {
	if err := j.beginCall(); err != nil {
		return err
	}
	defer j.endCall()
	it, err := j.scan([]byte{recoveryPrefix})
	if err != nil {
		return err
	}
	defer it.Close()
	for it.First(); it.Valid(); it.Next() {
		note, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		visit(string(it.Key()[1:]), note)
	}
	if err := it.Error(); err != nil {
		return err
	}
	return j.barrier()
}

func putNote(b *pebble.Batch, stream string, note []byte) {
	if len(note) == 0 {
		remove(b, recoveryKey(stream))
	} else {
		set(b, recoveryKey(stream), note)
	}
}
