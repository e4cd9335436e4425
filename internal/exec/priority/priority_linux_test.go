package priority

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// standing returns a process's nice value and OOM score, from the text of its stat and oom_score_adj.
func standing(t *testing.T, text string) (nice, score int) {
	t.Helper()
	const niceField = 16
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	nice, err := strconv.Atoi(fields[niceField])
	if err != nil {
		t.Fatal(err)
	}
	if score, err = strconv.Atoi(fields[len(fields)-1]); err != nil {
		t.Fatal(err)
	}
	return nice, score
}

func ownStanding(t *testing.T) (nice, score int) {
	stat, _ := os.ReadFile("/proc/self/stat")
	adjustment, _ := os.ReadFile("/proc/self/oom_score_adj")
	return standing(t, string(stat)+string(adjustment))
}

func TestAProgramYieldsFromItsStartAndItsParentDoesNot(t *testing.T) {
	ownNice, ownScore := ownStanding(t)
	for range 2 { // The second is no lower than the first.
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		argv := []string{"sh", "-c", "exec cat /proc/self/stat /proc/self/oom_score_adj"}
		child, err := Start("/bin/sh", argv, &os.ProcAttr{Files: []*os.File{nil, w}})
		if err != nil {
			t.Fatal(err)
		}
		w.Close()
		text, _ := io.ReadAll(r)
		r.Close()
		_, _ = child.Wait()
		nice, score := standing(t, string(text))
		if nice != min(ownNice+5, 19) || score != min(max(ownScore, 0)+500, 1000) {
			t.Errorf("the child has %d and %d, and its parent %d and %d", nice, score, ownNice, ownScore)
		}
	}
	if nice, score := ownStanding(t); nice != ownNice || score != ownScore {
		t.Errorf("the parent has changed to %d and %d", nice, score)
	}
}

// An ordinary user's second session has to wait for the kernel's leave.
func TestSessionsYieldWhereTheKernelGroupsByThem(t *testing.T) {
	for range 2 {
		attr := &os.ProcAttr{Sys: &syscall.SysProcAttr{Setsid: true}}
		child, err := Start("/bin/sh", []string{"sh", "-c", "exec sleep 600"}, attr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = child.Kill()
			_, _ = child.Wait()
		})
		LowerSession(child.Pid)
		for deadline := time.Now().Add(time.Minute); hasAutogroups(); time.Sleep(time.Millisecond) {
			group, _ := os.ReadFile("/proc/" + strconv.Itoa(child.Pid) + "/autogroup")
			if strings.HasSuffix(string(group), "nice 5\n") {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("the session is still %q", group)
			}
		}
	}
}
