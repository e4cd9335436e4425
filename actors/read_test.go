package actors

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/session"
)

func (w *world) list(q ListQuery) []session.Info {
	w.t.Helper()
	page, err := w.List(w.ctx, q)
	must(w.t, err)
	return page
}

func (w *world) titles(q ListQuery) (titles []string) {
	w.t.Helper()
	for _, info := range w.list(q) {
		titles = append(titles, info.Title)
	}
	return titles
}

func TestASlowSubscriberIsToldWhereItsGapBegins(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	slow := w.Subscribe(c.id)
	defer slow.Close()
	filler := session.Event{Session: c.id, Data: session.Delta{}}
	w.parts.Hub.Publish(slices.Repeat([]session.Event{filler}, feed.MaxBacklog-1), true)
	must(t, errOf(c.send(Prompt{Text: "fits", AdmitOnly: true})))
	c.turn("does not")

	var last session.Event
	for range feed.MaxBacklog {
		var err error
		last, err = slow.Next(w.ctx)
		must(t, err)
	}
	equal(t, last, c.log()[1])
	c.turn("nor does this")
	wantErr(t, errOf(slow.Next(w.ctx)), session.ErrLimit)
}

func TestLogFollowsWithNoGapOrRepeat(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	follow := func(from uint64) (*recorder[session.Event], func() error) {
		var seen recorder[session.Event]
		return &seen, inBackground(func() error {
			for e, err := range w.Log(w.ctx, c.id, LogQuery{From: from, Follow: true}) {
				if err != nil {
					return err
				}
				seen.add(e)
			}
			return nil
		})
	}
	var checks []func(all []session.Event)
	var ends []func()
	for turn := range 20 {
		from := uint64(turn)
		seen, ended := follow(from)
		checks = append(checks, func(all []session.Event) {
			w.eventually("a follower to catch up", func() bool { return len(seen.all()) >= len(all[from:]) })
			equal(t, seen.all(), all[from:])
		})
		ends = append(ends, func() {
			must(t, ended())
			equal(t, len(only[session.Deleted](seen.all())), 1)
		})
		c.turn("hi")
	}
	all := c.log()
	must(t, audit(all))
	equal(t, all[len(all)-1].Seq, c.status().Seq)
	for _, check := range checks {
		check(all)
	}
	_, beyond := follow(uint64(len(all)) + 1)
	wantErr(t, beyond(), session.ErrInvalid)
	must(t, w.Delete(w.ctx, c.id))
	for _, end := range ends {
		end()
	}
}

func TestMessagePaging(t *testing.T) {
	w := start(t, script{"go": calls(effect("a")), "stall": stalls("so far")})
	c := w.chat().turn("go").turn("hi").turn("go").prompt("stall")
	c.untilSaid("assistant: so far")
	all := c.messages()
	for _, kind := range []session.MessageKind{"", session.AssistantMessage} {
		for _, oldestFirst := range []bool{true, false} {
			for _, limit := range []int{1, 2, 5, 0} {
				want := slices.DeleteFunc(slices.Clone(all), func(m session.Message) bool { return kind != "" && m.Kind != kind })
				if !oldestFirst {
					slices.Reverse(want)
				}
				q := MessageQuery{Limit: limit, OldestFirst: oldestFirst, Kind: kind}
				size := cmp.Or(limit, read.DefaultPage)
				for _, wantPage := range append(slices.Collect(slices.Chunk(want, size)), nil) {
					page, err := w.Messages(w.ctx, c.id, q)
					must(t, err)
					equal(t, page, wantPage)
					if page != nil {
						q.After = page[len(page)-1].ID
					}
				}
			}
		}
	}
	for _, want := range all {
		got, err := w.Message(w.ctx, c.id, want.ID)
		must(t, err)
		equal(t, got, want)
	}
	wantErr(t, errOf(w.Messages(w.ctx, c.id, MessageQuery{After: "msg_none"})), session.ErrNoEntry)
	wantErr(t, errOf(w.Messages(w.ctx, c.id, MessageQuery{Limit: read.MaxPage + 1})), session.ErrInvalid)
}

func TestListPagingAndFilters(t *testing.T) {
	w := start(t, nil)
	elsewhere := t.TempDir()
	var chats []chat
	for i, n := range []NewSession{{}, {}, {Directory: elsewhere}, {Parent: "ses_0"}, {}} {
		n.ID, n.Title = fmt.Sprint("ses_", i), fmt.Sprint("T", i)
		chats = append(chats, w.create(n))
	}
	w.time.advance(time.Second)
	chats[1].turn("hi")
	w.time.advance(time.Second)
	must(t, w.Change(w.ctx, "ses_0", session.Changed{Archived: new(true)}))

	for oldestFirst, want := range map[bool]string{true: "T2T3T4T1T0", false: "T0T1T4T3T2"} {
		got := ""
		for q := (ListQuery{Limit: 2, OldestFirst: oldestFirst}); len(got) <= len(want); {
			page := w.list(q)
			if len(page) == 0 {
				break
			}
			for _, info := range page {
				got, q.AfterID, q.AfterUpdated = got+info.Title, info.ID, info.Updated
			}
		}
		equal(t, got, want)
	}
	equal(t, w.titles(ListQuery{Directory: elsewhere + "/"}), []string{"T2"})
	equal(t, w.titles(ListQuery{Project: chats[2].status().Info.Project}), []string{"T2"})
	equal(t, w.titles(ListQuery{Parent: new("ses_0")}), []string{"T3"})
	equal(t, w.titles(ListQuery{Parent: new(""), Archived: new(false), Limit: 2}), []string{"T1", "T4"})
	equal(t, w.titles(ListQuery{Search: "t4"}), []string{"T4"})
}
