package backup

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/golang/snappy"

	"github.com/troupe/troupe/persistence"
)

const (
	packPieceBytes = 1 << 20
	// progressInterval is the least time between two reports of progress.
	progressInterval = 500 * time.Millisecond
)

// Paced returns a function that calls show at most once in progressInterval, and drops the other calls.
func Paced(show func(Progress)) func(Progress) {
	last := time.Now()
	return func(p Progress) {
		if time.Since(last) >= progressInterval {
			last = time.Now()
			show(p)
		}
	}
}

// Writer writes a backup. After a failed write, each method returns that error.
type Writer struct {
	// Progress tells a reader how far the backup has come, and that it is alive.
	Progress func(Progress)

	out *snappy.Writer
	sum hash.Hash
	err error
}

// NewWriter begins a backup, which is whole only after [Writer.End].
func NewWriter(to io.Writer) *Writer {
	w := &Writer{out: snappy.NewBufferedWriter(to), sum: sha256.New()}
	w.Progress = Paced(func(p Progress) {
		if err := w.write(frame{header: header{Kind: progressFrame, Step: Step{Progress: &p}}}); err == nil {
			w.err = w.out.Flush()
		}
	})
	_, w.err = fmt.Fprintf(to, "%s%d\n", magic, version)
	w.err = w.write(frame{header: header{Kind: beginFrame, Journal: persistence.FormatVersion}})
	return w
}

func (w *Writer) write(f frame) error {
	if w.err == nil {
		_, w.err = io.MultiWriter(w.out, w.sum).Write(f.encode())
	}
	return w.err
}

// Update adds the next step of a stream.
func (w *Writer) Update(u *persistence.Update) error { return w.write(frameOf(u)) }

// Packs adds the files that hold workspace snapshots, each up to its present size. A file that
// is gone is skipped: it was deleted with its workspace's last session.
func (w *Writer) Packs(paths []string) error {
	progress := Progress{Task: "Copying workspace snapshots"}
	for _, path := range paths {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		progress.Total += info.Size()
	}
	for _, path := range paths {
		if err := w.pack(path, &progress); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (w *Writer) pack(path string, p *Progress) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// The size must be that of the open file, since a compaction may have put another in its place.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	from := io.LimitReader(file, info.Size())
	for {
		piece, err := io.ReadAll(io.LimitReader(from, packPieceBytes))
		if err != nil || len(piece) == 0 {
			return err
		}
		f := frame{header: header{Kind: packFrame, Name: filepath.Base(path)}, parts: [][]byte{piece}}
		if err := w.write(f); err != nil {
			return err
		}
		p.Done += int64(len(piece))
		w.Progress(*p)
	}
}

// Fail tells the reader why the backup is unfinished, and returns cause.
func (w *Writer) Fail(cause error) error {
	if err := w.write(frame{header: header{Kind: failureFrame, Step: Step{Error: cause.Error()}}}); err == nil {
		w.err = w.out.Close()
	}
	return cause
}

// End finishes the backup with its report and its checksum.
func (w *Writer) End(r Report) error {
	if err := w.write(frame{header: header{Kind: endFrame, Step: Step{Report: &r}}}); err != nil {
		return err
	}
	_, w.err = w.out.Write(w.sum.Sum(nil))
	if w.err != nil {
		return w.err
	}
	return w.out.Close()
}
