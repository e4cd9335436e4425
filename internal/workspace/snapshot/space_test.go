package snapshot

import (
	"errors"
	"fmt"
	"testing"
)

// shrinkDisk leaves the snapshots room for so many more bytes. It returns where their peak is noted.
func (f *fixture) shrinkDisk(room int64) (peak *int64) {
	peak = new(int64)
	use := func() int64 { return f.diskUse("*.pack*") + f.diskUse("managed/*") }
	f.store.MinFreeBytes = 64 << 20
	capacity := f.store.MinFreeBytes + headroom + use() + room
	f.store.freeBytes = func(string) (int64, error) {
		*peak = max(*peak, use())
		return capacity - use(), nil
	}
	return peak
}

func TestASnapshotLeavesTheDiskItsFreeSpace(t *testing.T) {
	f := newFixture(t)
	peak := f.shrinkDisk(4 << 20)
	f.write("small", "1")
	first := f.take()
	before := f.diskUse("*")
	for i := range 8 {
		f.write(fmt.Sprint("large/", i), lines(1<<20+i))
	}
	for _, allowed := range []int64{4 << 20, before} { // The second time it does not even try.
		*peak = 0
		if _, err := f.store.Take(t.Context(), f.root); !errors.Is(err, ErrNoSpace) || *peak > allowed || f.diskUse("*") != before {
			t.Errorf("got %v; the pack grew to %d bytes, and has %d", err, *peak, f.diskUse("*"))
		}
	}
	f.write(".gitignore", "large/\n")
	f.wantChanged(first, f.take(), ".gitignore")
}

func TestAManagedRootNamesWhatTheDiskHasNoRoomFor(t *testing.T) {
	c := newClone(t, "a", "1", "in the base", lines(2<<20))
	peak := c.shrinkDisk(2 << 20)
	c.write("large", lines(3<<20))
	for _, text := range []string{"22", "333"} {
		*peak = 0
		c.write("a", text)
		c.checkpoint()
		c.wantUnkept(Skipped{"large", NoRoom})
	}
	if *peak > smallWrite {
		t.Error("the second scan filled the disk again")
	}
	c.write(".git/large", lines(3<<20))
	if _, err := c.store.Take(t.Context(), c.root); !errors.Is(err, ErrNoSpace) {
		t.Errorf("with a part of .git left out: %v", err)
	}
	c.shrinkDisk(1 << 30)
	c.checkpoint()
	c.wantSame(c.failOver())
}

func TestAManagedRootLeavesOutSmallerFilesIfItMust(t *testing.T) {
	c := newClone(t, "a", "1")
	c.shrinkDisk(1 << 20)
	c.write("a", "22")
	var want []Skipped
	for i := range 8 {
		c.write(fmt.Sprint(i), lines(smallWrite/2+i))
		want = append(want, Skipped{fmt.Sprint(i), NoRoom})
	}
	c.checkpoint()
	c.wantUnkept(want...)
}

func TestAManagedRootLeavesRoomForItsExport(t *testing.T) {
	for onDisk, want := range map[bool][]Skipped{false: nil, true: {{"large", NoRoom}}} {
		c := newClone(t, "a", "1")
		c.store.ExportsOnDisk = onDisk
		c.shrinkDisk(headroom + 4<<20)
		c.write("large", lines(3<<20))
		c.checkpoint()
		c.wantUnkept(want...)
	}
}

func TestADiskThatSnapshotsHaveFilledCanBeCompacted(t *testing.T) {
	f := newFixture(t)
	f.write("a", lines(2<<20))
	f.take()
	f.write("a", lines(3<<20))
	last := f.take()
	f.shrinkDisk(0)
	if freed := f.keep(anHourOn(), last); freed < 1<<20 {
		t.Errorf("freed %d bytes", freed)
	}
}
