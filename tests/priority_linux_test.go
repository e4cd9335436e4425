package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// priorityOf returns the nice value and the OOM score in the text of a process's stat and oom_score_adj.
func priorityOf(t *testing.T, text string) (nice, score int) {
	t.Helper()
	const niceField = 16
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= niceField {
		t.Fatalf("got %q", text)
	}
	_, err := fmt.Sscan(fields[niceField]+" "+fields[len(fields)-1], &nice, &score)
	rig.Must(t, err)
	return nice, score
}

func TestCommandsYieldToTheHostAtEveryLevel(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"off", "host", "workspace"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			site.UseSingleNode("it looks at one host's process")
			site.Config["sandbox"] = rig.Object{"level": level}
			site.Model.Expect(rig.Shell("exec cat /proc/self/stat /proc/self/oom_score_adj"), scripted.Say("Done."))
			host := site.Serve()
			s := site.NewSession()
			s.Prompt("Go.")
			s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
			nice, score := priorityOf(t, site.Model.Await(2).Results()[0])
			for _, pid := range append(site.Keepers(), host.PID()) {
				stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
				adjustment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid))
				ownNice, ownScore := priorityOf(t, string(stat)+string(adjustment))
				rig.Equal(t, "the nice value", nice, min(ownNice+5, 19))
				rig.Equal(t, "the OOM score", score, min(max(ownScore, 0)+500, 1000))
			}
		})
	}
}

// The host shares its cgroup with this test, so it can have no controller there.
func TestALimitThatCannotBeHadIsSaid(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.UseSingleNode("it reads one host's log")
	site.Config["sandbox"] = rig.Object{"memory": "1GiB"}
	const warning = "sandbox.memory cannot be enforced"
	doctor := site.Troupe("doctor")
	doctor.Wait()
	host := site.Serve()
	// The machine's root cgroup is the exception: it may hand controllers down all the same.
	if strings.Contains(doctor.Stdout(), "sandbox.memory can be enforced") {
		rig.Equal(t, "a warning at start-up", strings.Contains(host.Stderr(), warning), false)
		return
	}
	rig.Contains(t, doctor.Stdout(), warning)
	host.AwaitLog(warning)
}
