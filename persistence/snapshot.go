package persistence

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2"
)

// PutSnapshot replaces a stream's state cache. The write is not synced.
func (j *Journal) PutSnapshot(name string, epoch uint64, data []byte) error {
	return j.update(name, epoch, func(*stream, Head) error {
		b := j.db.NewBatch()
		defer b.Close()
		value := binary.BigEndian.AppendUint32(make([]byte, 0, len(data)+4), crc32.ChecksumIEEE(data))
		set(b, streamKey(name, snapshotKind), append(value, data...))
		return j.write(b, pebble.NoSync)
	})
}

// Snapshot returns a stream's state cache, or nil if that is missing or fails its checksum.
func (j *Journal) Snapshot(stream string) ([]byte, error) {
	if err := j.beginCall(); err != nil {
		return nil, err
	}
	defer j.endCall()
	value, _, err := j.get(streamKey(stream, snapshotKind))
	if len(value) < 4 || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[4:]) {
		return nil, err
	}
	return value[4:], nil
}
