package relay

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

const postTitle, postRename = "POST /api/session/s/title", "POST /api/session/s/rename-notify"

func renamed(title string) string {
	return "{'type':'system','event':'session.renamed','data':{'sessionId':'s','title':'" + title + "'}}"
}

func TestGeneratedTitlesYieldToChosenOnes(t *testing.T) {
	inWorld(t, func(w *world) {
		viewer := w.viewer(w.ada, "v")
		w.call(w.ada, postTitle, "{'title':'T'}", 404, "{'success':false,'error':'session_not_found'}")
		w.register("s")
		for _, body := range []string{"", "[]", "{}", "{'title':' '}", "{'title':1}", "{'title':'" + strings.Repeat("é", 201) + "'}"} {
			w.call(w.ada, postTitle, body, 400, "{'success':false,'error':'Invalid body'}")
			w.call(w.ada, postRename, body, 400, "{'success':false,'error':'Invalid body'}")
		}
		for _, step := range []struct {
			title              string
			generated, applied bool
		}{
			{"First", true, true},
			{"Second", true, false},
			{strings.Repeat("é", 200), false, true},
			{"Child session - 2026-01-02T03:04:05.678Z", false, true},
			{"New session - 2026-01-02", true, true},
			{"Third", true, false},
		} {
			body := string(wire.JSON(wire.Title{Title: " " + step.title + "\n", Generated: step.generated}))
			if step.applied {
				w.call(w.ada, postTitle, body, 200, "{'applied':true,'title':'"+step.title+"'}")
				viewer.gets("{'event':'session.updated','data':{'source':'v2','session':{'sessionId':'s','title':'" + step.title + "'}}}")
			} else {
				w.call(w.ada, postTitle, body, 200, "{'applied':false,'title':null}")
				viewer.gets()
			}
		}
		w.register("s")
		w.call(w.ada, "GET /api/session/s", "", 200, "{'id':'s','title':'New session - 2026-01-02'}")
		w.call(w.ada, "DELETE /api/session/s", "", 200, "{}")
		w.call(w.ada, "GET /api/session/s", "", 404, "{}")
	})
}

func TestARenameIsRepeatedUntilItIsAdopted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("s")
		w.call(w.ada, postRename, "{'title':'A'}", 200, "{'delivered':false}")
		w.restart()
		host := w.host(w.ada, "h", "s=Old")
		host.beat("s=Old")
		host.gets(renamed("A"), renamed("A"))
		w.call(w.ada, "GET /api/sessions/active", "", 200, "{'sessions':[{'title':'A'}]}")
		host.beat("s=A")
		host.beat("s=Local") // The host has yet to post this one.
		host.gets()

		w.call(w.ada, postRename, "{'title':'B'}", 200, "{'delivered':true}")
		host.gets(renamed("B"))
		w.call(w.ada, postTitle, "{'title':'Newer'}", 200, "{}")
		host.beat("s=Newer")
		host.gets()
		host.beat("s=B") // The rename crossed the host's title.
		host.gets(renamed("Newer"))
	})
}

func TestARenameIsGivenUpAfterSevenDays(t *testing.T) {
	asked := time.Unix(0, 0)
	s := store.Session{Title: "A", Rename: store.Rename{Title: "A", Requested: asked}}
	if _, tell := reconcile(s, "Old", asked.Add(7*24*time.Hour-1)); !tell {
		t.Error("it was given up early")
	}
	if s, tell := reconcile(s, "Old", asked.Add(7*24*time.Hour)); tell || s != (store.Session{Title: "A"}) {
		t.Errorf("got %+v, %v", s, tell)
	}
}

// The host here adopts every rename and reports none of them. Its posts, its
// heartbeats and the relay's frames each keep their order, but pass one another.
func TestTitlesConvergeWhateverCrosses(t *testing.T) {
	for seed := range uint64(5000) {
		var (
			random                = rand.New(rand.NewPCG(seed, 0))
			s, local              = store.Session{Title: "first"}, "first"
			posts, beats, renames []string
			now                   = time.Unix(1, 0)
		)
		take := func(queue *[]string, f func(string)) func() {
			return func() {
				if len(*queue) > 0 {
					f((*queue)[0])
					*queue = (*queue)[1:]
				}
			}
		}
		fresh := func() string { return strconv.Itoa(random.Int()) }
		moves := []func(){
			func() { beats = append(beats, local) },
			take(&posts, func(title string) { s.Title = title }),
			take(&renames, func(title string) { local = title }),
			take(&beats, func(title string) {
				var resend bool
				s, resend = reconcile(s, title, now)
				if resend {
					renames = append(renames, s.Title)
				}
			}),
			func() { local = fresh(); posts = append(posts, local) },
			func() {
				s.Title = fresh()
				s.Rename, renames = store.Rename{Title: s.Title, Requested: now}, append(renames, s.Title)
			},
		}
		for range 20 {
			moves[random.IntN(len(moves))]()
		}
		for range 50 {
			for _, move := range moves[:4] {
				move()
			}
		}
		if s.Title != local {
			t.Fatalf("seed %d: the host has %s, and the relay %+v", seed, local, s)
		}
	}
}
