//go:build slow

package cluster

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

// scribeCommand is call number $n of a scribe. It changes all that a checkpoint holds, and
// prints a digest of that before and after. Its pause lets a fault fall in the middle.
const scribeCommand = `digest() {
	{
		find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
		cat ledger file*
		git ls-files -s
		git log --format=%H
	} 2>&1 | cksum
}
echo "before $(digest) ledger $(echo $(cat ledger))."
echo $n >> ledger
echo $n > file$n
sleep 0.3
rm -f file$((n - 2))
chmod 7$((n % 8))0 file$n
ln -sfn file$n link
git add ledger file$n
[ $((n % 2)) = 0 ] || git commit -qm "Call $n"
echo "after $(digest)"`

// scribePace is how long a scribe's model takes for each of the two pieces of a reply.
const scribePace = 500 * time.Millisecond

var scribeOutput = regexp.MustCompile(`(?s)before (\d+ \d+) ledger ([\d ]*)\..*after (\d+ \d+)`)

// A scribe is a session that keeps changing the files of a managed workspace.
type scribe struct {
	id      string
	session *load.Session
	// calls is how many calls its history has, and last the number at which it stops.
	calls, last atomic.Int64
}

func (s *scribe) reply(r *scripted.Request) scripted.Reply {
	var calls int64
	for _, m := range r.Messages {
		calls += int64(len(m.Calls))
	}
	s.calls.Store(calls)
	if last := s.last.Load(); last != 0 && calls >= last {
		return scripted.Say("Done.")
	}
	reply := rig.Shell(fmt.Sprint("n=", calls+1, "\n", scribeCommand))
	reply.Text = []string{"Next."}
	reply.Pace = scribePace
	return reply
}

// startScribe returns once a scribe on the victim has had a call settled.
func (r *round) startScribe(name string) *scribe {
	s := &scribe{}
	s.id = r.openOn(name, r.victim, func(id string) {
		create := rig.Object{"id": ids.Derive("wsp_", 1, id, 0), "repository": r.Dir}
		directory := r.load.Call("POST", "/api/troupe/workspace", create, http.StatusOK).Get("data.directory").Str
		r.load.Call("POST", "/api/session", rig.Object{"id": id, "location": rig.Object{"directory": directory}}, http.StatusOK)
	})
	s.session = r.load.Open(s.id)
	r.model.scribe.Store(s)
	s.session.Prompt("scribe")
	rig.Until(r.t, "the scribe has made a call", func() bool { return s.calls.Load() > 0 })
	return s
}

// finishScribe has the scribe make one more whole call, and checks its transcript.
func (r *round) finishScribe(s *scribe) {
	s.last.Store(s.calls.Load() + 2)
	s.session.AwaitIdle()
	s.session.Close()
	var results []session.Result
	for _, event := range r.Session(s.id).Journal() {
		if event.Get("type").Str == "tool.settled" {
			result := session.Result{Output: []string{event.Get("data.result.output.0").Str}}
			if failure := event.Get("data.result.failure"); failure.Exists() {
				result.Failure = &session.Failure{Type: failure.Get("type").Str, Message: failure.Get("message").Str}
			}
			results = append(results, result)
		}
	}
	for _, problem := range scribeProblems(results) {
		r.t.Errorf("%s: %s", s.id, problem)
	}
}

// scribeProblems checks that each call has found the files as the last settled one left
// them, unless a call between the two is in doubt. Even then no settled call may be lost.
func scribeProblems(results []session.Result) (problems []string) {
	var left string
	var settled []string
	for i, result := range results {
		number := fmt.Sprint(i + 1)
		printed := scribeOutput.FindStringSubmatch(strings.Join(result.Output, ""))
		switch {
		case result.Failure != nil && result.Failure.Type == session.FailureUnknown:
			left = ""
			continue
		case result.Failure != nil:
			continue // It has never started, or the next call finds what it did.
		case printed == nil:
			return append(problems, fmt.Sprintf("call %s has printed %q", number, result.Output))
		case left != "" && printed[1] != left:
			problems = append(problems, fmt.Sprintf("call %s has found other files than the one before it left", number))
		}
		ledger := strings.Fields(printed[2])
		for _, earlier := range settled {
			if !slices.Contains(ledger, earlier) {
				problems = append(problems, fmt.Sprintf("call %s has not found the work of call %s", number, earlier))
			}
		}
		left = printed[3]
		settled = append(settled, number)
	}
	if len(settled) < 2 {
		problems = append(problems, fmt.Sprintf("only %d calls were settled", len(settled)))
	}
	return problems
}

func TestTheScribesCheckFindsLostWork(t *testing.T) {
	call := func(before, ledger, after string) session.Result {
		return session.Result{Output: []string{fmt.Sprintf("before %s 9 ledger %s.\nafter %s 9", before, ledger, after)}}
	}
	first := call("0", "", "1")
	unknown := session.Result{Failure: &session.Failure{Type: session.FailureUnknown}}
	for want, results := range map[string][]session.Result{
		"": {first, unknown, call("7", "1 2", "3"), call("3", "1 2 3", "4")},
		"call 2 has found other files than the one before it left": {first, call("7", "1", "2")},
		"call 3 has not found the work of call 1":                  {first, unknown, call("0", "", "3")},
		"only 1 calls were settled":                                {first, unknown},
	} {
		rig.Equal(t, "the problems", strings.Join(scribeProblems(results), "; "), want)
	}
}
