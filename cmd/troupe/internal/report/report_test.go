package report

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
)

func TestReceipt(t *testing.T) {
	got := Receipt(session.Receipt{
		Requested: 1000, Joined: 3500, Stream: true, Processes: 2, Killed: 1, Parked: 1,
		Stopped:    []session.CallRef{{ID: "c1", Tool: "shell"}},
		Skipped:    []session.CallRef{{ID: "c2", Tool: "edit"}},
		Background: []session.Job{{Command: "npm\nstart"}},
	})
	want := `The work stopped after 2.5s.
Cut the model's stream.
Stopped the shell call c1.
Skipped the edit call c2, which had not started.
Ended 2 processes, 1 by SIGKILL.
Left 1 prompt queued. Resume the session or send a prompt to go on.
Left in the background: npm start`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestARequestIsNeverCut(t *testing.T) {
	command := strings.Repeat("x", 10*lineWidth) + "\nrm -rf ."
	if got := Request(session.Request{Action: "shell", Resources: []string{command}}); !strings.HasSuffix(got, "x\n  rm -rf .") {
		t.Errorf("the end of the command is hidden: %q", got)
	}
}

func TestOutcomeKeepsTheEndOfLongOutput(t *testing.T) {
	want := []string{"… 2 lines", "3", "4", "5", "6", "7"}
	if diff := cmp.Diff(want, Outcome("shell", "1\n2\n3\n\n4\n5\n6\n7\n", nil)); diff != "" {
		t.Error(diff)
	}
}

func TestOutcomeShowsADenialWhole(t *testing.T) {
	denial := "[The sandbox refused a connection to " + strings.Repeat("x", lineWidth) + ". Add it to sandbox.network.]"
	if diff := cmp.Diff([]string{denial}, Outcome("shell", denial+"\n", nil)); diff != "" {
		t.Error(diff)
	}
}

func TestNoTextReachesTheTerminalRaw(t *testing.T) {
	bad := "\x1b[2J\u009b\r"
	input, _ := json.Marshal(map[string]string{"command": bad})
	permission := session.Request{ID: bad, Action: bad, Resources: []string{bad}, Save: []string{bad}}
	question := session.Request{Questions: []session.Question{{Text: bad, Options: []session.Option{{Label: bad, Description: bad}}}}}
	jobs, plain := []session.Job{{Command: bad}}, term.Style{}
	task := session.Task{TaskRef: session.TaskRef{ID: bad}, Title: bad, TaskResult: session.TaskResult{
		Branch: bad, Warnings: []string{bad}, Rejected: []session.RejectedCall{{Tool: bad, Input: bad}},
	}}
	var encoded strings.Builder
	if err := JSON(&encoded, bad); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"status": Status(session.Status{
			Info:  session.Info{ID: bad, Setup: session.Setup{Title: bad, Directory: bad, Model: session.ModelRef{ID: bad}}},
			State: session.State(bad), Reason: bad, Next: bad, Requests: []session.Request{permission, question}, Background: jobs,
			Receipt: &session.Receipt{Stopped: []session.CallRef{{ID: bad, Tool: bad}}, Background: jobs},
		}, plain),
		"list": List([]Row{{Session: client.Session{ID: bad, Title: bad, Location: client.Location{Directory: bad}}}}, plain),
		"messages": Messages([]client.Message{{Text: &bad, Error: &client.Failure{Message: bad}, Content: []client.Part{
			{Type: session.TextPart, Text: &bad}, {Name: bad, State: &client.ToolState{Status: bad, Input: input}},
		}}}, plain),
		"log":     LogEntry(client.LogEntry{Type: bad, Data: input}, plain),
		"outcome": strings.Join(Outcome("shell", bad, nil), "\n"),
		"answer":  Answer(permission, session.Answer{Decision: session.Always}),
		"tasks":   Tasks([]session.Task{task}, plain),
		"summary": TaskSummary(task, plain),
		"batches": Batches([]session.Batch{{ID: bad}}, plain),
		"caveats": Caveats(session.Changes{Omitted: []session.Unrestored{{Name: bad, Reason: bad}}, Mixed: []string{bad}}),
		"json":    encoded.String(),
	} {
		if !strings.Contains(text, "[2J") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("%s = %q, want the text without its controls", name, text)
		}
	}
	var decoded string
	if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != bad {
		t.Errorf("the JSON decodes to %q, %v", decoded, err)
	}
}

func TestStatusCountsParkedInputOnlyIfThereIsAny(t *testing.T) {
	for parked, want := range []string{"2 queued\n", "2 queued, of which 1 will not run until a resume or a new prompt\n"} {
		if got := Status(session.Status{Pending: 2, Parked: parked}, term.Style{}); !strings.Contains(got, want) {
			t.Errorf("got\n%s\nwant a line with %q", got, want)
		}
	}
}
