package persistence

import "github.com/cockroachdb/pebble/v2/vfs"

// logCategory is what Pebble calls the writes to its write-ahead log.
const logCategory = "pebble-wal"

// logWatch reports a failed write to Pebble's log as it happens. If no commit
// waits for that write, Pebble finds out only when it closes the log, and then
// crashes without naming the cause.
type logWatch struct {
	vfs.FS
	fail func(error)
}

func (w logWatch) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := w.FS.Create(name, category)
	return w.watch(f, category), err
}

func (w logWatch) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := w.FS.ReuseForWrite(old, name, category)
	return w.watch(f, category), err
}

func (w logWatch) watch(f vfs.File, category vfs.DiskWriteCategory) vfs.File {
	if f == nil || category != logCategory {
		return f
	}
	return watchedLog{f, w.fail}
}

type watchedLog struct {
	vfs.File
	fail func(error)
}

func (l watchedLog) Write(p []byte) (int, error) {
	n, err := l.File.Write(p)
	if err != nil {
		l.fail(err)
	}
	return n, err
}
