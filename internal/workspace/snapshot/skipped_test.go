package snapshot

import (
	"slices"
	"strings"
	"testing"
)

func TestChangesToWhatIsLeftOutAreNoticed(t *testing.T) {
	f := newFixture(t)
	f.data = f.at("hidden/data")
	f.reopen()
	large := strings.Repeat("x", maxFileSize+1)
	f.write(".gitignore", "*.env\nout/\nstill/\nhidden/\n", "a.env", "1", "gone.env", "1", "same.env", "1",
		"out/deep/x", "1", "still/x", "1", "large", large, "grows", "1")
	before := f.take()
	f.write("a.env", "22", "new.env", "1", "out/deep/x", "22", "large", large+"x", "grows", large, "plain", "1")
	f.remove("gone.env")
	after := f.take()

	got, err := f.store.SkippedChanges(t.Context(), f.root, before, after)
	f.must(err)
	want := []Skipped{{"a.env", Ignored}, {"gone.env", Ignored}, {"grows", TooLarge}, {"large", TooLarge}, {"new.env", Ignored}, {"out", Ignored}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	got, err = f.store.SkippedAmong(t.Context(), f.root, before, after, []string{"plain", "still/x"})
	f.must(err)
	if want := []Skipped{{"still/x", Ignored}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
