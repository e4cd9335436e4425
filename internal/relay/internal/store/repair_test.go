package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestALostRevocationLetsNobodyIn(t *testing.T) {
	live, dir := t.TempDir(), filepath.Join(t.TempDir(), "relay")
	s, err := Open(live, zap.NewNop())
	must(t, err)
	token, secret, err := s.Issue("ada", "", time.Time{})
	must(t, err)
	_, err = s.Revoke(token.ID)
	must(t, err)
	must(t, os.CopyFS(dir, os.DirFS(live)))
	must(t, s.Close())
	logs, err := filepath.Glob(filepath.Join(dir, pebbleFolder, "*.log"))
	must(t, err)
	log, err := os.ReadFile(logs[0])
	must(t, err)
	log[len(log)-1] ^= 1
	must(t, os.WriteFile(logs[0], log, 0o600))

	if _, err := Open(dir, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "troupe relay repair") {
		t.Fatalf("Open returned %v", err)
	}
	r, err := Repair(t.Context(), dir)
	if err != nil || len(r.Revoked) != 1 || r.Kept == "" {
		t.Fatalf("Repair returned %+v, %v", r, err)
	}
	s, err = Open(dir, zap.NewNop())
	must(t, err)
	defer s.Close()
	if _, valid, err := s.Authenticate(secret); valid || err != nil {
		t.Errorf("the revoked token got %v, %v", valid, err)
	}
	if users, _, err := s.List(); len(users) != 1 {
		t.Errorf("the users are %v: %v", users, err)
	}
}
