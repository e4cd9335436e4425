package lifecycle_test

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// printer writes decisions for people. It gives each id that the core derives a
// short name, such as step_2, in the order of their appearance.
type printer struct {
	names, ids map[string]string
	counts     map[string]int
}

func newPrinter() *printer {
	return &printer{map[string]string{}, map[string]string{}, map[string]int{}}
}

func (p *printer) name(kind, id string) string {
	if p.names[id] == "" {
		p.counts[kind]++
		p.names[id] = fmt.Sprintf("%s_%d", kind, p.counts[kind])
		p.ids[p.names[id]] = id
	}
	return p.names[id]
}

// id is the inverse of name. A name that was never given stands for itself.
func (p *printer) id(name string) string { return cmp.Or(p.ids[name], name) }

var derivedID = regexp.MustCompile(`(per|frm|ses|call)_\w{26}`)

// shorten names the derived ids in a text.
func (p *printer) shorten(text string) string {
	return derivedID.ReplaceAllStringFunc(text, func(id string) string {
		if strings.HasPrefix(id, "call_") {
			return p.name("command", id)
		}
		return p.name("request", id)
	})
}

func (p *printer) decision(d lifecycle.Decision, err error, now session.Millis) (lines []string) {
	if err != nil {
		text, _, _ := strings.Cut(err.Error(), ": {") // a stale report's ticket
		return []string{"error:   " + p.shorten(text)}
	}
	for _, e := range d.Events {
		lines = append(lines, "journal: "+words(e.Data.EventType(), p.shorten(p.event(e))))
	}
	for _, effect := range d.Effects {
		lines = append(lines, "effect:  "+p.shorten(p.effect(effect, now)))
	}
	return lines
}

// event gives the details of an event.
func (p *printer) event(e session.Event) string {
	switch d := e.Data.(type) {
	case session.Admitted:
		if d.Digest == newsDigest {
			return words(p.name("news", d.Item), when(d.Wake, "wake"), fmt.Sprintf("%q", d.Input.Text))
		}
		return words(d.Item, string(d.Kind), string(d.Delivery), when(d.Wake, "wake"))
	case session.ExecutionRequested:
		return d.Item
	case session.DeliveryChanged:
		return words(d.Item, string(d.Delivery), when(d.Wake, "wake"))
	case session.Dropped:
		return p.item(d.Item)
	case session.Delivered:
		return p.item(d.Item)
	case session.ExecutionStarted:
		return p.name("exec", d.Execution)
	case session.ExecutionEnded:
		return words(p.name("exec", d.Execution), string(d.Outcome), showFailure(d.Failure, true))
	case session.StepStarted:
		return words(p.attempt(d.Message, d.Attempt), when(d.Manual, "manual"), d.Agent, d.Model.ID)
	case session.PartEnded:
		return fmt.Sprintf("%q", d.Text)
	case session.RetryScheduled:
		return words(p.attempt(d.Message, d.Attempt), "in", between(e.Time, d.At).String())
	case session.StepEnded:
		return words(p.attempt(d.Message, 1), showFailure(d.Failure, false), when(d.Discarded, "discarded"), showSnapshot(d.Snapshot))
	case session.ToolCalled:
		return words(d.Call.ID, d.Call.Tool)
	case session.ToolStarted:
		return d.Call
	case session.ToolSettled:
		return words(d.Call, showFailure(d.Result.Failure, true), when(len(d.Result.Output) > 0, fmt.Sprintf("%q", d.Result.Output)))
	case session.Asked:
		return words(p.name("request", d.ID), d.Call, cmp.Or(d.Action, "question"))
	case session.Answered:
		return words(p.name("request", d.Request), string(d.Answer.Decision))
	case session.JobStarted:
		return p.name("job", d.ID)
	case session.JobEnded:
		return p.name("job", d.Job)
	case session.CancelRequested:
		return words(when(d.Steering, "keep-steering"), when(d.All, "all"))
	case session.Cancelled:
		return p.receipt(d.Receipt)
	case session.Recovered:
		return when(d.Crash, "crash")
	case session.Held:
		return words(string(d.State), when(d.Unfinished, "unfinished"))
	case session.Resumed:
		return when(d.Unasked, "unasked")
	}
	return p.detail(e)
}

// detail goes on where event ends. An event with no case shows its type alone.
func (p *printer) detail(e session.Event) string {
	switch d := e.Data.(type) {
	case session.Delegated:
		return words(d.Call, p.name("child", d.Child), p.name("task", d.Prompt), when(d.Background, "background"))
	case session.TreeUsed:
		return string(d.Total)
	case session.DelegationEnded:
		return p.name("task", d.Prompt)
	case session.CompactionStarted:
		return words(p.attempt(d.Message, d.Attempt), when(d.Manual, "manual"))
	case session.CompactionEnded:
		return words(p.attempt(d.Message, 1), showFailure(d.Failure, false), when(d.Discarded, "discarded"), showTotal(d.Total))
	case session.Snapshotted:
		return showSnapshot(&d.Snapshot)
	case session.Titled:
		return words(d.Title, showTotal(d.Total))
	case session.Switched:
		from := showSelection(d.Previous)
		return words(when(from != "", "from "+from), "to", showSelection(d.To))
	case session.Instructed:
		return words(d.Key, cmp.Or(string(d.Value), "removed"))
	case session.Copied:
		return string(d.Message.Kind)
	case session.RevertBegan:
		return showRevert(d.Revert)
	case session.RevertEnded:
		return words(showRevert(d.Revert), showFailure(d.Failure, true))
	case session.RevertCommitted:
		return d.Message
	}
	return p.budgetDetail(e)
}

// newsDigest marks the items that the core admits by itself.
const newsDigest = "-"

func (p *printer) item(id string) string { return cmp.Or(p.names[id], id) }

func (p *printer) receipt(r session.Receipt) string {
	list := []string{when(r.Stream, "stream")}
	for _, c := range r.Stopped {
		list = append(list, "stopped="+c.ID)
	}
	for _, c := range r.Skipped {
		list = append(list, "skipped="+c.ID)
	}
	for _, job := range r.Background {
		list = append(list, "background="+p.name("job", job.ID))
	}
	for _, child := range r.Subagents {
		list = append(list, "background="+p.name("child", child))
	}
	count := func(name string, n int) string { return when(n > 0, fmt.Sprintf("%s=%d", name, n)) }
	return words(words(list...), count("processes", r.Processes), count("killed", r.Killed), count("prompts", r.Prompts),
		count("parked", r.Parked), count("dropped", r.Dropped), when(r.Joined != r.Requested, "after "+between(r.Requested, r.Joined).String()))
}

func (p *printer) effect(effect lifecycle.Effect, now session.Millis) string {
	switch e := effect.(type) {
	case lifecycle.AskModel:
		return words("ask the model", p.attempt(e.Message, e.Attempt), when(e.Last, "last"))
	case lifecycle.Summarise:
		return words("summarise", p.attempt(e.Message, e.Attempt), when(e.Hard, "hard"))
	case lifecycle.PollChild:
		return words("poll", p.name("child", e.Child), p.name("task", e.Prompt))
	case lifecycle.RestoreFiles:
		return "restore the files"
	case lifecycle.RunCall:
		verb := "check"
		if e.Repeatable || e.Marker != "" {
			verb = "run"
		}
		return words(verb, e.Call.ID, e.Call.Tool, when(len(e.Granted) > 0, "granted"))
	case lifecycle.Stop:
		return words("stop", when(e.All, "all"))
	case lifecycle.WakeAt:
		return "wake in " + between(now, e.At).String()
	case lifecycle.Bill:
		return words("bill", p.charges(e.Charges))
	case lifecycle.FindRoute:
		return "find the route"
	case lifecycle.Erase:
		return "erase"
	}
	return fmt.Sprintf("%T%+v", effect, effect)
}

func (p *printer) state(s *lifecycle.State) string {
	list := []string{string(s.Phase())}
	for _, it := range s.Inbox {
		list = append(list, words(p.item(it.ID), string(it.Delivery), when(it.Wake, "wake"), when(it.Parked, "parked")))
	}
	for _, r := range s.Requests() {
		list = append(list, p.name("request", r.ID))
	}
	for _, job := range s.Jobs {
		list = append(list, p.name("job", job.ID))
	}
	for _, child := range s.Children {
		list = append(list, words(p.name("child", child.Child), when(child.Background, "background")))
	}
	for _, entry := range s.Instructions {
		list = append(list, entry.Key+"="+string(entry.Value))
	}
	if s.Staged != nil {
		list = append(list, "staged "+showRevert(s.Info.Revert))
	}
	if s.Reverting != nil {
		list = append(list, "changing files")
	}
	return "state:   " + strings.Join(list, ", ")
}

func (p *printer) attempt(message string, attempt int) string {
	if strings.HasPrefix(message, "msg_") { // Any other is named after its inbox item.
		message = p.name("step", message)
	}
	return words(message, when(attempt > 1, fmt.Sprint("attempt ", attempt)))
}

func showFailure(f *session.Failure, message bool) string {
	if f == nil {
		return ""
	}
	return words("("+f.Type+")", when(message, f.Message))
}

func showSnapshot(s *session.Snapshot) string {
	if s == nil {
		return ""
	}
	return s.Start + ".." + s.End
}

func showSelection(s session.Selection) string {
	if s.Location != nil {
		return s.Location.Directory
	}
	return s.Agent + s.Model.ID
}

func showRevert(r *session.Revert) string {
	if r == nil {
		return "clear"
	}
	return r.Message
}

func showTotal(u session.Usage) string { return when(u.Output > 0, fmt.Sprint("total=", u.Output)) }

func between(from, to session.Millis) time.Duration { return time.Duration(to-from) * time.Millisecond }

func when(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

func words(list ...string) string { return strings.Join(strings.Fields(strings.Join(list, " ")), " ") }
