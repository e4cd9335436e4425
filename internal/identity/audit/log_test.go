package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// disk is a journal that several logs share, as the nodes of a cluster do.
type disk struct {
	port.Journal
	failing atomic.Bool
}

func (d *disk) Append(c *persistence.Commit) error {
	if d.failing.Load() {
		return errors.New("the disk has failed")
	}
	return d.Journal.Append(c)
}

func newDisk(t *testing.T) *disk {
	j, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	return &disk{Journal: port.SingleJournal(j)}
}

func (d *disk) open(t *testing.T) *Log {
	redact := strings.NewReplacer("hunter2", "[redacted]").Replace
	l := New(Options{Records: record.NewStore(d), Redact: redact, Clock: clock.System{}, Log: zap.NewNop()})
	t.Cleanup(func() { l.Close(context.Background()) })
	return l
}

func as(t *testing.T, user string) context.Context {
	return identity.With(t.Context(), identity.Caller{Kind: identity.Client, User: user})
}

// all reads the stream in small pages.
func all(t *testing.T, l *Log, q session.AuditQuery) (entries []Entry) {
	t.Helper()
	for q.Limit = 7; ; q.Before = entries[len(entries)-1].ID {
		page, err := l.List(t.Context(), q)
		if err != nil {
			t.Fatal(err)
		}
		if len(page) == 0 {
			return entries
		}
		entries = append(entries, page...)
	}
}

func targets(entries []Entry) (list []string) {
	for _, e := range entries {
		list = append(list, e.Target)
	}
	return list
}

func TestEveryNodesEntriesAreListedOnceAndInOrder(t *testing.T) {
	const each = 2*pageEntries + 3
	d := newDisk(t)
	var nodes sync.WaitGroup
	writers := []string{"ann", "bob", identity.BuiltIn}
	for _, user := range writers {
		l := d.open(t)
		nodes.Go(func() {
			for i := range each {
				l.Record(as(t, user), Entry{Action: "key.set", Target: strconv.Itoa(i)})
			}
		})
	}
	nodes.Wait()

	var want []string
	for i := each - 1; i >= 0; i-- {
		want = append(want, strconv.Itoa(i))
	}
	reader := d.open(t)
	for _, user := range writers {
		if got := targets(all(t, reader, session.AuditQuery{User: user})); !slices.Equal(got, want) {
			t.Errorf("%s has the entries %v", user, got)
		}
	}
	if got := len(all(t, reader, session.AuditQuery{})); got != len(writers)*each {
		t.Errorf("there are %d entries", got)
	}
}

func TestAQuerySelects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newDisk(t).open(t)
		var times []session.Millis
		next := func() {
			time.Sleep(time.Millisecond)
			times = append(times, session.Millis(time.Now().UnixMilli()))
		}
		next()
		l.Record(as(t, identity.BuiltIn), Entry{Action: "token.create", Subject: "ann", Target: "a"})
		next()
		l.Record(as(t, "ann"), Entry{Action: "token.revoke", Target: "b"})
		next()
		l.Refuse(as(t, "bob"), Entry{Action: "tokens.list", Target: "c"})
		for want, q := range map[string]session.AuditQuery{
			"cba": {},
			"ba":  {User: "ann"},
			"b":   {Action: "token", Since: times[1]},
			"a":   {Action: "token.create"},
			"c":   {Refused: true},
			"cb":  {Since: times[1]},
		} {
			if got := strings.Join(targets(all(t, l, q)), ""); got != want {
				t.Errorf("%+v selects %q", q, got)
			}
		}
	})
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const addresses, tries = 2 * maxSources, 2 * maxEach
		l := newDisk(t).open(t)
		for i := range addresses * tries {
			l.Refuse(WithAddress(t.Context(), fmt.Sprint("address ", i%addresses)), Entry{Action: "auth.check"})
		}
		l.Refuse(as(t, "ann"), Entry{Action: "route.call"})
		time.Sleep(rateWindow)
		synctest.Wait()

		entries, err := l.List(t.Context(), session.AuditQuery{User: "ann"})
		if err != nil || len(entries) != 1 {
			t.Errorf("strangers have crowded a user out: %v, %v", entries, err)
		}
		entries = all(t, l, session.AuditQuery{Action: "auth"})
		total := 0
		for _, e := range entries {
			total += max(e.Count, 1)
		}
		if total != addresses*tries || len(entries) != (maxSources+1)*(maxEach+1) {
			t.Errorf("%d entries stand for %d refusals", len(entries), total)
		}
	})
}

func TestAnEntryOutlastsAFailingJournal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		l := d.open(t)
		d.failing.Store(true)
		l.Record(as(t, "ann"), Entry{Action: "key.set", Target: "a"})
		d.failing.Store(false)
		time.Sleep(retryDelay)
		synctest.Wait()
		if got := targets(all(t, d.open(t), session.AuditQuery{})); !slices.Equal(got, []string{"a"}) {
			t.Errorf("the journal has %v", got)
		}
	})
}

func TestTextIsRedactedBeforeItIsCut(t *testing.T) {
	l := newDisk(t).open(t)
	l.Refuse(t.Context(), Entry{Action: "auth.check", Detail: strings.Repeat("x", maxTextBytes-4) + "hunter2"})
	got := all(t, l, session.AuditQuery{})[0].Detail
	if len(got) != maxTextBytes || strings.Contains(got, "hunt") {
		t.Errorf("the detail is %q", got)
	}
}

func TestATrailForgetsOnlyItsOwnOldestPage(t *testing.T) {
	l := newDisk(t).open(t)
	l.Record(as(t, identity.BuiltIn), Entry{Action: "user.add", Target: "kept"})
	l.Record(as(t, "ann"), Entry{Action: "key.set", Target: "oldest"})
	first := all(t, l, session.AuditQuery{User: "ann"})[0]
	last := page{Number: maxPages - 1, After: first.ID, Entries: slices.Repeat([]Entry{{ID: first.ID + idStep}}, pageEntries)}
	if _, _, err := l.trails[byMembers].pages.Create(t.Context(), pageID(last.Number), last); err != nil {
		t.Fatal(err)
	}
	l.Record(as(t, "ann"), Entry{Action: "key.set", Target: "newest"})
	got := targets(all(t, l, session.AuditQuery{}))
	if !slices.Contains(got, "kept") || !slices.Contains(got, "newest") || slices.Contains(got, "oldest") {
		t.Errorf("the stream has %q", got)
	}
}
