package store

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/identity/token"
)

var update = flag.Bool("update", false, "write the fixture of the present format, if there is none")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// What the fixtures hold.
const fixtureSecret = token.Prefix + "FIXTURE"

var (
	moment         = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	fixtureUser    = User{Name: "ada", Orgs: []string{"aaaaaaaa-0000-4000-8000-000000000001"}}
	fixtureToken   = Token{Info: token.Info{ID: token.ID(fixtureSecret), Label: "phone", Issued: moment}, User: "ada"}
	fixtureSession = Session{Title: "New", OrgID: fixtureUser.Orgs[0], Rename: Rename{Title: "Old", Requested: moment, Confirmed: moment}}
	fixtureOutcome = Outcome{MutationID: "m", Seq: 1, Result: json.RawMessage(`{}`), Error: json.RawMessage(`"no"`)}
)

func writeFixture(t *testing.T, dir string) {
	s, err := Open(dir, zap.NewNop())
	must(t, err)
	must(t, s.write(map[string]any{"user/ada": fixtureUser, "token/" + token.Hash(fixtureSecret): fixtureToken}))
	must(t, s.Register("ada", "s"))
	must(t, s.Update("ada", "s", fixtureSession))
	outcomes, err := s.Outcomes("ada")
	must(t, err)
	must(t, outcomes.Put("m", fixtureOutcome.Result, fixtureOutcome.Error))
	must(t, s.Close())
}

func TestEveryFormatCanBeRead(t *testing.T) {
	for version := 1; version <= FormatVersion; version++ {
		fixture, dir := filepath.Join("testdata", "format"+strconv.Itoa(version)), t.TempDir()
		if _, err := os.Stat(fixture); err != nil && *update && version == FormatVersion {
			writeFixture(t, fixture)
		}
		must(t, os.CopyFS(dir, os.DirFS(fixture)))
		s := open(t, dir)
		token, _, err1 := s.Authenticate(fixtureSecret)
		user, err2 := s.User("ada")
		session, _, err3 := s.Session("ada", "s")
		count, _, err4 := get[int](s, "count/ada")
		outcomes, err5 := s.Outcomes("ada")
		must(t, errors.Join(err1, err2, err3, err4, err5))
		outcome, _ := outcomes.Get("m")
		want := []any{fixtureToken, fixtureUser, fixtureSession, 1, fixtureOutcome}
		if diff := cmp.Diff(want, []any{token, user, session, count, outcome}); diff != "" {
			t.Errorf("format %d (-want +got):\n%s", version, diff)
		}
	}
}

func TestAnUnknownFormatIsLeftAlone(t *testing.T) {
	for format, want := range map[string]string{"2\n": "use a newer troupe", "junk": "not a format version", "": "is missing"} {
		dir := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(dir, pebbleFolder, "content"), 0o700))
		if format != "" {
			must(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(format), 0o600))
		}
		for range 2 { // The first refusal must free the lock.
			if _, err := Open(dir, zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %s", format, err, want)
			}
		}
		if files, _ := os.ReadDir(filepath.Join(dir, pebbleFolder)); len(files) > 1 {
			t.Errorf("%q: the store has %v", format, files)
		}
	}
}

func TestAUsersSessionsAreLimited(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.write(map[string]any{"count/ada": maxSessions - 1}))
	must(t, s.Register("ada", "last"))
	must(t, s.Register("ada", "last"))
	if err := s.Register("ada", "more"); !errors.Is(err, ErrTooManySessions) {
		t.Errorf("got %v", err)
	}
	must(t, s.Register("adam", "more"))
	must(t, s.Delete("ada", "last"))
	must(t, s.Register("ada", "more"))
}

func TestTheOldestOutcomeIsForgotten(t *testing.T) {
	s := open(t, t.TempDir())
	full := map[string]any{}
	for seq := 1; seq <= maxOutcomes; seq++ {
		full["outcome/ada/"+strconv.Itoa(seq%maxOutcomes)] = Outcome{MutationID: strconv.Itoa(seq), Seq: seq}
	}
	must(t, s.write(full))
	live, err := s.Outcomes("ada")
	must(t, err)
	must(t, live.Put("new", nil, nil))
	must(t, live.Put("new", json.RawMessage("7"), nil))
	reread, err := s.Outcomes("ada")
	must(t, err)
	for _, outcomes := range []*Outcomes{live, reread} {
		_, oldest := outcomes.Get("1")
		_, second := outcomes.Get("2")
		if newest, _ := outcomes.Get("new"); oldest || !second || string(newest.Result) != "7" {
			t.Errorf("has the oldest: %v, the second: %v, and the newest is %+v", oldest, second, newest)
		}
	}
	if other, _ := s.Outcomes("ad"); len(other.byID) > 0 {
		t.Error("another user has these outcomes")
	}
}
