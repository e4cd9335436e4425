package snapshot

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// node returns a shared store on f's workspace.
func (f *fixture) node(name, data string) *fixture {
	n := &fixture{TB: f.TB, root: f.root, data: data, store: NewSharedStore(data, name)}
	f.Cleanup(n.store.Close)
	return n
}

func twoNodes(t *testing.T) (a, b *fixture) {
	f := newFixture(t)
	f.write(".git/HEAD", "ref: refs/heads/main\n")
	return f.node("10.0.0.1:7100", t.TempDir()), f.node("../b", t.TempDir())
}

func TestNodesUseEachOthersSnapshots(t *testing.T) {
	a, b := twoNodes(t)
	for _, text := range []string{"one", "two"} { // The second time, each has to look again.
		a.write("dir/file", text)
		first := a.take()
		b.write("dir/file", text+" more")
		second := b.take()
		a.wantChanged(first, second, "dir/file")
		b.wantChanged(first, second, "dir/file")
		b.must(b.restore(second, first, "dir/file"))
		if got, _ := os.ReadFile(b.at("dir/file")); string(got) != text {
			t.Errorf("restored %q, want %q", got, text)
		}
	}
	if packs, _ := filepath.Glob(a.at(".git/troupe/*")); len(packs) != 2 {
		t.Errorf("the packs are %q, want one for each node", packs)
	}
}

func TestALinkedWorktreeKeepsPacksInItsGitDirectory(t *testing.T) {
	main, _ := twoNodes(t)
	main.write(".git/worktrees/w/HEAD", "ref: refs/heads/w\n", ".git/worktrees/w/commondir", "../..\n")
	linked := newFixture(t)
	linked.write(".git", "gitdir: "+main.at(".git/worktrees/w")+"\n")
	linked.node("n", t.TempDir()).take()
	_, err := os.Stat(main.at(".git/worktrees/w/troupe/n.pack"))
	main.must(err)
}

func TestAnotherNodesOpenBatchIsLeftAlone(t *testing.T) {
	a, b := twoNodes(t)
	a.write("file", "text")
	id := a.take()
	pack, _ := os.ReadFile(a.packPath())
	pack = appendRecord(pack, key{1}, []byte("a batch under way"))
	a.plant(pack)
	a.write(".git/troupe/empty.pack", "", ".git/troupe/later.pack", "troupe snapshots 2\n")
	b.wantChanged(id, id)
	if after, _ := os.ReadFile(a.packPath()); !bytes.Equal(after, pack) {
		t.Error("a reader changed the pack")
	}
}

func TestShareMovesASingleNodesSnapshots(t *testing.T) {
	single := newFixture(t)
	single.write(".git/HEAD", "ref: refs/heads/main\n", "file", "old")
	old, private := single.take(), single.packPath()
	single.store.Close()
	a, b := single.node("a", single.data), single.node("b", t.TempDir())
	a.write("file", "new")
	now := a.take()
	for range 2 {
		a.must(a.store.Share(a.root))
	}
	a.wantChanged(old, now, "file")
	b.wantChanged(old, now, "file")
	if _, err := os.Stat(private); err == nil {
		t.Error("the single node's pack is still there")
	}
}
