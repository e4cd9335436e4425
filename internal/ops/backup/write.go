package backup

import (
	"cmp"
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
	// progressEvery is how often a job tells of its progress.
	progressEvery = 500 * time.Millisecond
)

// Paced returns a show that passes over what follows too soon on the last.
func Paced(show func(Progress)) func(Progress) {
	last := time.Now()
	return func(p Progress) {
		if time.Since(last) >= progressEvery {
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
		if w.write(frame{head: head{Kind: progressFrame, Step: Step{Progress: &p}}}) == nil {
			w.err = w.out.Flush()
		}
	})
	_, w.err = fmt.Fprintf(to, "%s%d\n", magic, version)
	w.err = w.write(frame{head: head{Kind: beginFrame, Journal: persistence.FormatVersion}})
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

// Packs adds files of workspace snapshots, each as far as it goes now.
func (w *Writer) Packs(paths []string) error {
	p, sizes := Progress{Task: "Copying workspace snapshots"}, make([]int64, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil {
			sizes[i], p.Total = info.Size(), p.Total+info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for i, path := range paths {
		// One that has gone was forgotten with its workspace's last session.
		if err := w.pack(path, sizes[i], &p); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (w *Writer) pack(path string, size int64, p *Progress) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for from := io.LimitReader(file, size); ; {
		piece, err := io.ReadAll(io.LimitReader(from, packPieceBytes))
		if err != nil || len(piece) == 0 {
			return err
		}
		if err := w.write(frame{head{Kind: packFrame, Name: filepath.Base(path)}, [][]byte{piece}}); err != nil {
			return err
		}
		p.Done += int64(len(piece))
		w.Progress(*p)
	}
}

// Fail tells the reader why the backup has no end, and returns cause.
func (w *Writer) Fail(cause error) error {
	if w.write(frame{head: head{Kind: failureFrame, Step: Step{Error: cause.Error()}}}) == nil {
		w.err = w.out.Close()
	}
	return cause
}

// End makes the backup whole.
func (w *Writer) End(r Report) error {
	if w.write(frame{head: head{Kind: endFrame, Step: Step{Report: &r}}}) == nil {
		_, w.err = w.out.Write(w.sum.Sum(nil))
	}
	return cmp.Or(w.err, w.out.Close())
}
