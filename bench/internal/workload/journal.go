package workload

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/bench/internal/server"
	"github.com/troupe/troupe/persistence"
)

var journal = Workload{
	Name:  "journal",
	Short: "The journal's appends, beside raw synced commits to Pebble",
	local: []string{"journal", "pebble"},
	define: func(f Flags) round {
		writers := f.Int("writers", 64, 1, 4096, "writers, each with a stream")
		each := f.Int("appends", 2000, 1, 1_000_000, "appends by each writer")
		size := f.Int("bytes", 300, 1, 256<<10, "the size of a record")
		return func(ctx context.Context, t *Trial) (err error) {
			open := openJournal
			if t.name == "pebble" {
				open = openPebble
			}
			disk := &server.Disk{SyncDelay: t.SyncDelay}
			s, err := open(t.dir, disk.Wrap(vfs.Default))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.close()) }()
			disk.Syncs.Store(0)
			total := *writers * *each
			latencies := report.NewLatencies()
			t.progress.begin("measuring", total)
			w, err := t.watch(func() error {
				return parallel(ctx, *writers, *writers, func(ctx context.Context, i int) error {
					return t.write(ctx, s, fmt.Sprintf("stream-%04d", i), *each, make([]byte, *size), latencies)
				})
			})
			if err != nil {
				return err
			}
			t.tally.Add("appends", "/s", report.Higher, float64(total)/w.elapsed.Seconds())
			t.tally.AddLatencies("append", latencies)
			cpuMicros := 1000 * millis(w.after.harness-w.before.harness)
			t.tally.Add("CPU per append", "µs", report.Lower, cpuMicros/float64(total))
			t.tally.Add("appends per sync", "", report.Higher, float64(total)/float64(disk.Syncs.Load()))
			return nil
		}
	},
}

// store is what the journal and Pebble have in common.
type store struct {
	append func(stream string, seq uint64, record []byte) error
	close  func() error
}

func (t *Trial) write(
	ctx context.Context, s store, stream string, n int, record []byte, latencies *report.Latencies,
) error {
	rand.Read(record)
	for seq := 0; seq < n && ctx.Err() == nil; seq++ {
		if err := latencies.Time(func() error { return s.append(stream, uint64(seq), record) }); err != nil {
			return err
		}
		t.progress.step()
	}
	return nil
}

func openJournal(dir string, fsys vfs.FS) (store, error) {
	j, err := persistence.Open(dir, persistence.Options{FS: fsys})
	return store{close: j.Close, append: func(stream string, seq uint64, record []byte) error {
		return j.Append(&persistence.Commit{Stream: stream, Epoch: 1, Seq: seq, Records: [][]byte{record}})
	}}, err
}

func openPebble(dir string, fsys vfs.FS) (store, error) {
	db, err := pebble.Open(dir, &pebble.Options{
		FS:                 fsys,
		Logger:             zap.NewNop().Sugar(),
		FormatMajorVersion: pebble.FormatNewest,
	})
	return store{close: db.Close, append: func(stream string, seq uint64, record []byte) error {
		return db.Set(binary.BigEndian.AppendUint64([]byte(stream), seq), record, pebble.Sync)
	}}, err
}
