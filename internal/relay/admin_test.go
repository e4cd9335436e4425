package relay

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestAdminWorksWithAndWithoutARelay(t *testing.T) {
	// The path is too long for a socket's address.
	admin := Admin{DataDir: filepath.Join(t.TempDir(), strings.Repeat("d", maxSocketPath))}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var orders sync.WaitGroup
	for range 3 {
		orders.Go(func() {
			if _, _, err := admin.Issue("bob", "", time.Time{}); err != nil {
				t.Error(err)
			}
		})
	}
	orders.Wait()
	before, early, err := admin.Issue("ada", "laptop", time.Time{})
	must(err)

	// A relay that was killed leaves its socket behind.
	must(os.WriteFile(filepath.Join(folder(admin.DataDir), adminSocket), nil, 0o600))
	s, err := Start(Options{DataDir: admin.DataDir})
	must(err)
	defer s.Close()
	if _, err := Start(Options{DataDir: admin.DataDir}); err == nil || !strings.Contains(err.Error(), "another relay has") {
		t.Errorf("a second relay got %v", err)
	}
	_, late, err := admin.Issue("ada", "phone", time.Time{})
	must(err)
	must(admin.SetOrgs("ada", []string{orgB, orgA, orgB}))
	_, err = admin.Revoke(before.ID)
	must(err)
	for token, want := range map[string]int{early: 401, late: 200} {
		r, _ := http.NewRequest(http.MethodGet, s.URL+"/api/user", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		resp, err := http.DefaultClient.Do(r)
		must(err)
		must(resp.Body.Close())
		if resp.StatusCode != want {
			t.Errorf("got %d, want %d", resp.StatusCode, want)
		}
	}

	errorOf := func(_ Token, err error) error { return err }
	_, _, badName := admin.Issue("a/b", "", time.Time{})
	_, _, badLabel := admin.Issue("ada", "\x1b[2J", time.Time{})
	for want, err := range map[string]error{
		"is not a user's name":   badName,
		"label must be one line": badLabel,
		"is not a UUID":          admin.SetOrgs("ada", []string{"acme"}),
		"there is no user":       admin.SetOrgs("eve", nil),
		"no token has the id":    errorOf(admin.Revoke(before.ID)),
		`has the id ""`:          errorOf(admin.Revoke("")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	must(s.Close())
	users, tokens, err := admin.List()
	must(err)
	if len(users) != 2 || strings.Join(users[0].Orgs, " ") != orgB+" "+orgA || len(tokens) != 4 {
		t.Errorf("got %v and %v", users, tokens)
	}
}
