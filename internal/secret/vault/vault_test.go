package vault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/persistence"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// journal counts reads, and refuses writes once it has taken writesLeft.
type journal struct {
	port.Journal
	reads, writesLeft int
}

func (j *journal) Export(stream string, visit func(*persistence.Update) error) error {
	j.reads++
	return j.Journal.Export(stream, visit)
}

func (j *journal) Append(c *persistence.Commit) error {
	if j.writesLeft <= 0 {
		return errors.New("the host has died")
	}
	j.writesLeft--
	return j.Journal.Append(c)
}

func newJournal(t *testing.T) *journal {
	opened := must(persistence.Open("data", persistence.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { _ = opened.Close() })
	return &journal{Journal: port.SingleJournal(opened), writesLeft: 1 << 30}
}

// start returns the store of a host that has just started.
func (j *journal) start(keys secret.Keys) *Store {
	isMember := func(string) bool { return true }
	return New(Options{Records: record.NewStore(j), Keys: keys, Host: secret.NewList(), IsMember: isMember, Clock: clock.System{}})
}

func inFile(t *testing.T) secret.Keys {
	return secret.Keys{File: filepath.Join(t.TempDir(), secret.KeyFile)}
}

func given(materials ...string) secret.Keys { return secret.Keys{Given: materials, Shared: true} }

func (s *Store) put(owner string, d Draft) { must(s.Put(context.Background(), owner, d)) }

func wantKey(t *testing.T, s *Store, owner, want string) {
	t.Helper()
	if got, err := must(s.Reload(owner)).Key("p"); got != want || err != nil {
		t.Fatalf("the key of %q is %q, %v, and not %q", owner, got, err, want)
	}
}

func wantLocked(t *testing.T, s *Store, owner string) {
	t.Helper()
	if _, err := must(s.Reload(owner)).Key("p"); !errors.Is(err, ErrLocked) {
		t.Fatalf("the key of %q is not locked: %v", owner, err)
	}
}

func TestAValueIsTheSameHoweverItWasSaved(t *testing.T) {
	s := newJournal(t).start(inFile(t))
	for _, saved := range []string{" a\nb", " a\nb\n", "\uFEFF a\r\nb\r\n\r\n"} {
		s.put("ada", Draft{Kind: Variable, Name: "V", Value: saved})
		if got := s.Secrets("ada").Variables(); len(got) != 1 || got[0] != "V= a\nb" {
			t.Errorf("%q gives %q", saved, got)
		}
	}
}

func TestRefusalsQuoteNoValue(t *testing.T) {
	s := newJournal(t).start(inFile(t))
	drafts := []Draft{
		{Kind: "hush", Value: "hush"}, {Kind: Key, Name: "p", Value: "\n"}, {Kind: Key, Name: "p", Value: "hush\nhush"},
		{Kind: Key, Name: "p", Value: "hush\u200b"}, {Kind: Author, Value: "hush"}, {Kind: Author, Value: "hush <a@b> <c@d>"},
		{Kind: Git, Name: "https://hush@host", Value: "v"}, {Kind: Git, Name: "ssh://host", Value: "hush"},
		{Kind: Git, Name: "host", Username: "u\nhost=other", Value: "hush"},
		{Kind: Variable, Name: "V", Value: "hush\x00"}, {Kind: Variable, Name: "V", Value: strings.Repeat("hush", MaxValueBytes)},
	}
	for name := range strings.FieldsSeq("V=hush 1V PATH LD_PRELOAD BASH_ENV TROUPE_LABELS https_proxy GIT_CONFIG_COUNT") {
		drafts = append(drafts, Draft{Kind: Variable, Name: name, Value: "hush"})
	}
	for _, d := range drafts {
		if _, err := s.Put(t.Context(), "ada", d); !errors.Is(err, session.ErrInvalid) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.80v: %v", d, err)
		}
	}
}

func TestOneUserFillsOnlyTheirOwnShare(t *testing.T) {
	s := newJournal(t).start(inFile(t))
	for owner, value := range map[string]string{"many": "v", "large": strings.Repeat("v", MaxValueBytes)} {
		var err error
		for i := 0; err == nil && i <= maxEntries; i++ {
			_, err = s.Put(t.Context(), owner, Draft{Kind: Variable, Name: fmt.Sprint("V", i), Value: value})
		}
		if !errors.Is(err, session.ErrLimit) {
			t.Errorf("%s: %v", owner, err)
		}
	}
}

func TestTheLongestPrefixChoosesALogin(t *testing.T) {
	s := newJournal(t).start(inFile(t))
	for _, prefix := range []string{"GitHub.com", "https://github.com:443/acme/", "http://plain.example", "127.0.0.1:9"} {
		s.put("ada", Draft{Kind: Git, Name: prefix, Value: prefix})
	}
	for repository, want := range map[string]string{
		"https://github.com/Acme/api.git": "https://github.com:443/acme/", "https://github.com/acme-corp/api": "GitHub.com",
		"http://github.com/acme/api": "", "https://github.com.evil.example/x": "", "https://github.com:8443/x": "",
		"git@github.com:acme/api": "", "github.com/x": "",
		"http://plain.example/x": "http://plain.example", "http://127.0.0.1:9/x": "127.0.0.1:9", "http://127.0.0.1:90/x": "",
	} {
		if login, _, err := must(s.Of("ada")).Login(repository); login.Password != want || err != nil {
			t.Errorf("%s gets %q, %v", repository, login.Password, err)
		}
	}
}

func TestSecretsAreReadOnceAndAgainAfterAChange(t *testing.T) {
	j := newJournal(t)
	s := j.start(given("shared"))
	s.put("ada", Draft{Kind: Key, Name: "p", Value: "first"})
	before, reads := must(s.Of("ada")), j.reads
	if must(s.Of("ada")) != before || j.reads != reads {
		t.Error("it was read again")
	}
	j.start(given("shared")).put("ada", Draft{Kind: Key, Name: "p", Value: "second"})
	s.o.Records.Changed("record/secrets/ada")
	if got := must(must(s.Of("ada")).Key("p")); got != "second" {
		t.Errorf("after another node's change the key is %q", got)
	}
}

func TestAValueOpensOnlyWhereItWasStored(t *testing.T) {
	s := newJournal(t).start(inFile(t))
	s.put("ada", Draft{Kind: Key, Name: "p", Value: "adas"})
	if _, _, err := s.table.Create(t.Context(), "bob", must(s.table.Get("ada")).Value); err != nil {
		t.Fatal(err)
	}
	wantLocked(t, s, "bob")
}

func TestWithoutItsKeyASecretWaitsAndNothingIsOverwritten(t *testing.T) {
	j, original, restored := newJournal(t), inFile(t), inFile(t)
	j.start(original).put("ada", Draft{Kind: Key, Name: "p", Value: "adas"})
	s := j.start(restored)
	wantLocked(t, s, "ada")
	if restored.Exist() {
		t.Error("reading has made a key")
	}
	s.put("bob", Draft{Kind: Key, Name: "p", Value: "bobs"})
	must(s.Rotate(t.Context()))
	if _, locked, err := s.Check(); len(locked) != 1 || locked[0].User != "ada" || err != nil {
		t.Errorf("Check = %v, %v", locked, err)
	}
	both := string(must(os.ReadFile(restored.File))) + strings.ReplaceAll(string(must(os.ReadFile(original.File))), "\n", "\r\n")
	if err := os.WriteFile(restored.File, []byte("\uFEFF"+both), 0o600); err != nil {
		t.Fatal(err)
	}
	wantKey(t, s, "ada", "adas")
	wantKey(t, s, "bob", "bobs")
}

func TestARotationSurvivesACrashAtEveryWrite(t *testing.T) {
	for writes, done := 0, false; !done; writes++ {
		j, keys, old := newJournal(t), inFile(t), inFile(t)
		s := j.start(keys)
		s.put("", Draft{Kind: Key, Name: "p", Value: "admins"})
		s.put("ada", Draft{Kind: Key, Name: "p", Value: "adas"})
		inBackup := must(s.Sealer().Seal("earlier", "test"))
		oldKey := must(os.ReadFile(keys.File))
		if err := os.WriteFile(old.File, oldKey, 0o600); err != nil {
			t.Fatal(err)
		}

		j.writesLeft = writes
		_, err := s.Rotate(t.Context())
		done = err == nil
		j.writesLeft = 1 << 30
		s = j.start(keys)
		wantKey(t, s, "", "admins")
		wantKey(t, s, "ada", "adas")
		if !done {
			must(s.Rotate(t.Context()))
		}

		wantKey(t, j.start(keys), "ada", "adas")
		wantLocked(t, j.start(old), "ada")
		wantLocked(t, j.start(old), "")
		if strings.Contains(string(must(os.ReadFile(keys.File))), string(oldKey)) {
			t.Error("the file still has the old key")
		}
		if _, err := newJournal(t).start(keys).Sealer().Open(inBackup, "test"); err != nil {
			t.Errorf("the new file does not open an earlier backup: %v", err)
		}
	}
}

func TestTheKeyFilesTextWorksAsTheVariable(t *testing.T) {
	j, keys := newJournal(t), inFile(t)
	s := j.start(keys)
	s.put("ada", Draft{Kind: Key, Name: "p", Value: "adas"})
	inBackup := must(s.Sealer().Seal("earlier", "test"))
	must(s.Rotate(t.Context()))
	must(s.Rotate(t.Context()))

	saved := strings.ReplaceAll(string(must(os.ReadFile(keys.File))), "\n", "\r\n")
	env := map[string]string{secret.KeyVariable: saved}
	keys = must(secret.KeysOf(t.TempDir(), func(name string) string { return env[name] }))
	wantKey(t, j.start(keys), "ada", "adas")
	if _, err := newJournal(t).start(keys).Sealer().Open(inBackup, "test"); err != nil {
		t.Errorf("it does not open an earlier backup: %v", err)
	}
}

func TestAClusterChangesItsKeyOneNodeAtATime(t *testing.T) {
	j := newJournal(t)
	waiting := j.start(given("old"))
	waiting.put("ada", Draft{Kind: Key, Name: "p", Value: "adas"})
	restarted := j.start(given("new", "old"))
	restarted.put("bob", Draft{Kind: Key, Name: "p", Value: "bobs"})
	wantKey(t, waiting, "bob", "bobs")

	onItsWay := must(restarted.Sealer().Seal("late", "test"))
	must(restarted.Rotate(t.Context()))
	s := j.start(given("new"))
	wantKey(t, s, "ada", "adas")
	wantLocked(t, j.start(given("old")), "bob")
	if _, err := s.Sealer().Open(onItsWay, "test"); err != nil {
		t.Errorf("what was sealed during the rotation is lost: %v", err)
	}
	if _, err := j.start(given()).Put(t.Context(), "ada", Draft{Kind: Key, Name: "p", Value: "v"}); !errors.Is(err, secret.ErrNoKey) {
		t.Errorf("a node with no shared key: %v", err)
	}
}
