package secret

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSealedValuesOpenOnlyWithTheirKeyAndPurpose(t *testing.T) {
	path := filepath.Join(t.TempDir(), KeyFile)
	for name, again := range map[string]func() *Sealer{
		"file":   func() *Sealer { return NewRingSealer(Keys{File: path}, nil) },
		"shared": func() *Sealer { return NewSealer("the cluster's secret") },
	} {
		sealed, err := again().Seal("hunter2", "here")
		if err != nil || strings.Contains(sealed, "hunter2") {
			t.Fatalf("%s: Seal = %q, %v", name, sealed, err)
		}
		if value, err := again().Open(sealed, "here"); value != "hunter2" || err != nil {
			t.Errorf("%s: Open = %q, %v", name, value, err)
		}
		if _, err := again().Open(sealed, "there"); err == nil {
			t.Errorf("%s: it opened for another purpose", name)
		}
		if _, err := NewSealer("another").Open(sealed, "here"); !errors.Is(err, ErrOtherKey) {
			t.Errorf("%s: with another key: %v", name, err)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the key file is %v, %v", info, err)
	}
}
