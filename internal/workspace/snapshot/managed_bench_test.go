package snapshot

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

func BenchmarkManaged(b *testing.B) {
	var files []string
	for i := range 10_000 {
		files = append(files, fmt.Sprintf("p%d/d%d/f%d.go", i/400, i/20, i), strings.Repeat(fmt.Sprintln("line", i), 200))
	}
	c := newClone(b, files...)
	c.checkpoint()
	run := func(name string, prepare, step func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				prepare()
				b.StartTimer()
				step()
			}
		})
	}
	edit := func() { c.insertLine("p0/d0/f0.go", "line") }
	checkpoint := func() { c.checkpoint() }
	run("unchanged", func() {}, func() { c.take() })
	run("edit", edit, checkpoint)
	run("commit", func() { edit(); c.git("commit", "-qam", "more") }, checkpoint)
	run("base", func() {
		c.must(c.store.Unmanage(b.Context(), c.root))
		c.must(c.store.ForgetBase(b.Context(), "repository"))
		c.store.Manage(c.root, "repository")
		c.git("reset", "-q", "--hard", "origin/main")
	}, func() {
		_, err := c.store.TakeBase(b.Context(), c.root, "main")
		c.must(err)
	})
	run("import and checkout", func() { c.must(os.RemoveAll(c.root)) }, func() {
		_, err := c.store.Import(b.Context(), c.root, bytes.NewReader(c.chain))
		c.must(err)
		c.must(c.store.Checkout(b.Context(), c.root, c.last))
	})
}
