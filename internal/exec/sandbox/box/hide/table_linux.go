package hide

import "github.com/troupe/troupe/internal/exec/sandbox/mounts"

// A table knows where else a path can be reached.
type table struct {
	changes *mounts.Watch
	mounts  []mounts.Mount
	found   map[string][]mounts.Alias // by path, until the mounts change
}

func openTable() (*table, error) {
	changes, err := mounts.NewWatch()
	return &table{changes: changes}, err
}

func (t *table) update() error {
	if !t.changes.Changed() && t.found != nil {
		return nil
	}
	t.found = nil
	var err error
	if t.mounts, err = mounts.List(); err == nil {
		t.found = map[string][]mounts.Alias{}
	}
	return err
}

// aliases is [mounts.Aliases], remembered.
func (t *table) aliases(target string) []mounts.Alias {
	found, ok := t.found[target]
	if !ok {
		found = mounts.Aliases(t.mounts, target)
		t.found[target] = found
	}
	return found
}
