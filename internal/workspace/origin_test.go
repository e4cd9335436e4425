package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOriginHasNoCredentials(t *testing.T) {
	for address, want := range map[string]string{
		"https://example.com/a/b.git":                "https://example.com/a/b.git",
		"https://me:secret@example.com/b?token=x#y":  "https://example.com/b",
		`"https://secret@example.com:8443/b"`:        "https://example.com:8443/b",
		"https://me:123/secret@example.com/b":        "",
		"https://me:se%zzcret@example.com/b":         "",
		"git@example.com:a/b.git":                    "example.com:a/b.git",
		"/home/me/b":                                 "",
		"ext::ssh -i secret example.com git-receive": "",
	} {
		dir := t.TempDir()
		config := "[remote \"other\"]\n\turl = https://other.example\n[remote \"origin\"]\n\tpushurl = x:y\n\turl = " + address + "\n"
		if err := errors.Join(os.Mkdir(filepath.Join(dir, ".git"), 0o700), os.WriteFile(filepath.Join(dir, ".git/config"), []byte(config), 0o600)); err != nil {
			t.Fatal(err)
		}
		if got := (Location{Root: dir}).Origin(); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
