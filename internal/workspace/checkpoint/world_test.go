package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

const (
	workspace = "wsp_a"
	// twoParts and onePart are sizes of content.
	twoParts = partBytes + 1
	onePart  = maxInlineBytes + 1
)

// world is a journal, and perhaps a bucket, on a fake clock.
type world struct {
	*testing.T
	journal *persistence.Journal
	bucket  *memoryBucket
	// intercept, if set, takes every write to the journal or the bucket over.
	intercept func(name string, write func() error) error
}

// eachPlace runs a test with parts in the journal, and with parts in a bucket.
func eachPlace(t *testing.T, test func(w *world, s *Store)) {
	for _, place := range []string{"journal", "bucket"} {
		t.Run(place, func(t *testing.T) {
			simulate(t, func(w *world) {
				if place == "bucket" {
					w.bucket = &memoryBucket{world: w}
				}
				test(w, w.node())
			})
		})
	}
}

func simulate(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func newWorld(t *testing.T) *world {
	w := &world{T: t}
	var err error
	w.journal, err = persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	w.must(err)
	t.Cleanup(func() { w.must(w.journal.Close()) })
	return w
}

// node returns the store of another host.
func (w *world) node() *Store {
	journal := faultyJournal{port.SingleJournal(w.journal), w}
	o := Options{Journal: journal, Records: record.NewStore(journal)}
	if w.bucket != nil {
		o.Bucket = w.bucket
	}
	return New(o)
}

func (w *world) write(name string, write func() error) error {
	if w.intercept == nil {
		return write()
	}
	return w.intercept(name, write)
}

// once has f take over the next write to a stream.
func (w *world) once(stream string, f func(write func() error) error) {
	w.intercept = func(name string, write func() error) error {
		if name != stream {
			return write()
		}
		w.intercept = nil
		return f(write)
	}
}

// crashAfter runs f, of whose writes only the first n happen. It reports whether there were more.
func (w *world) crashAfter(n int, f func()) (crashed bool) {
	w.intercept = func(_ string, write func() error) error {
		n--
		if n < 0 {
			return persistence.ErrClosed
		}
		return write()
	}
	f()
	w.intercept = nil
	return n < 0
}

type faultyJournal struct {
	port.Journal
	world *world
}

func (j faultyJournal) Append(c *persistence.Commit) error {
	return j.world.write(c.Stream, func() error { return j.Journal.Append(c) })
}

func (j faultyJournal) Erase(stream string, epoch uint64) error {
	return j.world.write(stream, func() error { return j.Journal.Erase(stream, epoch) })
}

type memoryBucket struct {
	world   *world
	objects sync.Map
}

func (b *memoryBucket) Put(_ context.Context, name string, data []byte) error {
	return b.world.write("bucket", func() error {
		b.objects.Store(name, slices.Clone(data))
		return nil
	})
}

func (b *memoryBucket) Get(_ context.Context, name string, data []byte) error {
	object, found := b.objects.Load(name)
	if !found {
		return fs.ErrNotExist
	}
	copy(data, object.([]byte))
	return nil
}

func (b *memoryBucket) Delete(_ context.Context, name string) error {
	return b.world.write("bucket", func() error {
		b.objects.Delete(name)
		return nil
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

// noise is content that follows from its size.
func noise(size int) Content {
	return func(to io.Writer) error {
		return errOf(io.CopyN(to, rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}), int64(size)))
	}
}

// chain creates and opens the workspace's chain, and adds noise of these sizes.
func (w *world) chain(s *Store, sizes ...int) *Chain {
	w.Helper()
	w.must(s.Create(w.Context(), workspace))
	c, err := s.Open(w.Context(), workspace)
	w.must(err)
	for _, size := range sizes {
		w.must(errOf(c.Append(w.Context(), size, noise(size))))
	}
	return c
}

// sizes reads entries of noise, and returns how large each is.
func (w *world) sizes(s *Store, entries []Entry) (sizes []int) {
	w.Helper()
	for _, e := range entries {
		got, err := io.ReadAll(s.Content(w.Context(), e))
		w.must(err)
		var want bytes.Buffer
		w.must(noise(int(e.Size))(&want))
		w.equal("the content is what was written", bytes.Equal(got, want.Bytes()), true)
		sizes = append(sizes, len(got))
	}
	return sizes
}

// stored is sizes for the workspace's chain as another node reads it.
func (w *world) stored() []int {
	w.Helper()
	s := w.node()
	entries, err := s.Entries(workspace)
	w.must(err)
	return w.sizes(s, entries)
}

func (w *world) streams() (names []string) {
	w.must(w.journal.Streams(func(stream string, erased bool) bool {
		if !erased {
			names = append(names, stream)
		}
		return true
	}))
	return names
}

// wantParts checks how many parts take space, in the journal and in the bucket.
func (w *world) wantParts(want int) {
	w.Helper()
	w.equal("the parts", len(slices.DeleteFunc(w.streams(), func(s string) bool { return !IsPart(s) })), want)
	if w.bucket != nil {
		objects := 0
		for range w.bucket.objects.Range {
			objects++
		}
		w.equal("the objects", objects, want)
	}
}

// damage spoils an entry's first part.
func (w *world) damage(e Entry) {
	name := e.parts()[0]
	if w.bucket != nil {
		w.bucket.objects.Store(name, []byte("damage"))
		return
	}
	head, err := w.journal.Head(name)
	w.must(err)
	w.must(w.journal.Append(&persistence.Commit{Stream: name, Seq: head.Next, Records: [][]byte{[]byte("damage")}}))
}
