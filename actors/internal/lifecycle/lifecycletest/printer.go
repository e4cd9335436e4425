// Package lifecycletest prints decisions for the scenarios and the simulation.
//
// It guarantees that equal histories print the same, whatever ids they have derived.
package lifecycletest

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Printer writes decisions for people. It gives each id that the core derives a
// short name, such as step_2, in the order of their appearance.
type Printer struct {
	names, ids map[string]string
	counts     map[string]int
}

// NewPrinter returns a printer that has named nothing yet.
func NewPrinter() *Printer {
	return &Printer{map[string]string{}, map[string]string{}, map[string]int{}}
}

func (p *Printer) name(kind, id string) string {
	if p.names[id] == "" {
		p.counts[kind]++
		p.names[id] = fmt.Sprintf("%s_%d", kind, p.counts[kind])
		p.ids[p.names[id]] = id
	}
	return p.names[id]
}

// ID returns the id that has a short name. A name that was never given stands for itself.
func (p *Printer) ID(name string) string { return cmp.Or(p.ids[name], name) }

var derivedID = regexp.MustCompile(`(per|frm|ses|call)_\w{26}`)

// shorten names the derived ids in a text.
func (p *Printer) shorten(text string) string {
	return derivedID.ReplaceAllStringFunc(text, func(id string) string {
		if strings.HasPrefix(id, "call_") {
			return p.name("command", id)
		}
		return p.name("request", id)
	})
}

// Decision returns a line for each event and effect, or one for the error.
func (p *Printer) Decision(d lifecycle.Decision, err error, now session.Millis) (lines []string) {
	if err != nil {
		text, _, _ := strings.Cut(err.Error(), ": {") // a stale report's ticket
		return []string{"error:   " + p.shorten(text)}
	}
	for _, e := range d.Events {
		lines = append(lines, "journal: "+Words(e.Data.EventType(), p.shorten(p.event(e))))
	}
	for _, effect := range d.Effects {
		lines = append(lines, "effect:  "+p.shorten(p.effect(effect, now)))
	}
	return lines
}

// event gives the details of an event.
func (p *Printer) event(e session.Event) string {
	switch d := e.Data.(type) {
	case session.Admitted:
		if d.Digest == NewsDigest {
			return Words(p.name("news", d.Item), When(d.Wake, "wake"), fmt.Sprintf("%q", d.Input.Text))
		}
		return Words(d.Item, string(d.Kind), string(d.Delivery), When(d.Wake, "wake"))
	case session.ExecutionRequested:
		return d.Item
	case session.DeliveryChanged:
		return Words(d.Item, string(d.Delivery), When(d.Wake, "wake"))
	case session.Dropped:
		return p.item(d.Item)
	case session.Delivered:
		return p.item(d.Item)
	case session.ExecutionStarted:
		return p.name("exec", d.Execution)
	case session.ExecutionEnded:
		return Words(p.name("exec", d.Execution), string(d.Outcome), showFailure(d.Failure, true))
	case session.StepStarted:
		return Words(p.attempt(d.Message, d.Attempt), When(d.Manual, "manual"), d.Agent, d.Model.ID)
	case session.PartEnded:
		return fmt.Sprintf("%q", d.Text)
	case session.RetryScheduled:
		return Words(p.attempt(d.Message, d.Attempt), "in", Between(e.Time, d.At).String(), showTrial(d.Trial))
	case session.StepEnded:
		return Words(p.attempt(d.Message, 1), showFailure(d.Failure, false), When(d.Discarded, "discarded"), showSnapshot(d.Snapshot))
	case session.ToolCalled:
		return Words(d.Call.ID, d.Call.Tool)
	case session.ToolStarted:
		return d.Call
	case session.ToolSettled:
		return Words(d.Call, showFailure(d.Result.Failure, true), When(len(d.Result.Output) > 0, fmt.Sprintf("%q", d.Result.Output)))
	case session.Asked:
		return Words(p.name("request", d.ID), d.Call, cmp.Or(d.Action, "question"))
	case session.Answered:
		return Words(p.name("request", d.Request), string(d.Answer.Decision))
	case session.JobStarted:
		return p.name("job", d.ID)
	case session.JobEnded:
		return p.name("job", d.Job)
	case session.CancelRequested:
		return Words(When(d.Steering, "keep-steering"), When(d.All, "all"))
	case session.Cancelled:
		return p.receipt(d.Receipt)
	case session.Recovered:
		return Words(When(d.Crash, "crash"), When(d.Reattached, "reattached"), When(d.Running, "running"))
	case session.Held:
		return Words(string(d.State), When(d.Unfinished, "unfinished"))
	case session.Resumed:
		return When(d.Unasked, "unasked")
	}
	return p.detail(e)
}

// detail goes on where event ends. An event with no case shows its type alone.
func (p *Printer) detail(e session.Event) string {
	switch d := e.Data.(type) {
	case session.Delegated:
		return Words(d.Call, p.name("child", d.Child), p.name("task", d.Prompt), When(d.Background, "background"))
	case session.TreeUsed:
		return string(d.Total)
	case session.DelegationEnded:
		return p.name("task", d.Prompt)
	case session.CompactionStarted:
		return Words(p.attempt(d.Message, d.Attempt), When(d.Manual, "manual"))
	case session.CompactionEnded:
		return Words(p.attempt(d.Message, 1), showFailure(d.Failure, false), When(d.Discarded, "discarded"), showTotal(d.Total))
	case session.Noted:
		return Words(string(d.Cause), d.Description)
	case session.Withheld:
		return Words(d.Model.ID, When(d.Unsure, "unsure"))
	case session.Snapshotted:
		return showSnapshot(&d.Snapshot)
	case session.Titled:
		return Words(d.Title, showTotal(d.Total))
	case session.Switched:
		from := showSelection(d.Previous)
		return Words(When(from != "", "from "+from), "to", showSelection(d.To))
	case session.Instructed:
		return Words(d.Key, cmp.Or(string(d.Value), "removed"))
	case session.Copied:
		return string(d.Message.Kind)
	case session.RevertBegan:
		return showRevert(d.Revert)
	case session.RevertEnded:
		return Words(showRevert(d.Revert), showFailure(d.Failure, true))
	case session.RevertCommitted:
		return d.Message
	}
	return p.budgetDetail(e)
}

func showTrial(t *session.Trial) string {
	if t == nil {
		return ""
	}
	return "without " + cmp.Or(t.Names, "nothing")
}

// NewsDigest is the digest of an input that the lifecycle itself admits.
const NewsDigest = "-"

func (p *Printer) item(id string) string { return cmp.Or(p.names[id], id) }

func (p *Printer) receipt(r session.Receipt) string {
	list := []string{When(r.Stream, "stream")}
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
	count := func(name string, n int) string { return When(n > 0, fmt.Sprintf("%s=%d", name, n)) }
	return Words(Words(list...), count("processes", r.Processes), count("killed", r.Killed), count("prompts", r.Prompts),
		count("parked", r.Parked), count("dropped", r.Dropped), When(r.Joined != r.Requested, "after "+Between(r.Requested, r.Joined).String()))
}

func (p *Printer) effect(effect lifecycle.Effect, now session.Millis) string {
	switch e := effect.(type) {
	case lifecycle.AskModel:
		return Words("ask the model", p.attempt(e.Message, e.Attempt), When(e.Last, "last"))
	case lifecycle.Summarise:
		return Words("summarise", p.attempt(e.Message, e.Attempt), When(e.Hard, "hard"), When(e.Prompts > 1, fmt.Sprint("prompts=", e.Prompts)))
	case lifecycle.PollChild:
		return Words("poll", p.name("child", e.Child), p.name("task", e.Prompt))
	case lifecycle.RestoreFiles:
		return "restore the files"
	case lifecycle.RunCall:
		verb := "check"
		if e.Repeatable || e.Marker != "" {
			verb = "run"
		}
		if e.Reattach {
			verb = "reattach"
		}
		return Words(verb, e.Call.ID, e.Call.Tool, When(len(e.Granted) > 0, "granted"))
	case lifecycle.Stop:
		return Words("stop", When(e.All, "all"))
	case lifecycle.WakeAt:
		return "wake in " + Between(now, e.At).String()
	case lifecycle.Bill:
		return Words("bill", p.charges(e.Charges))
	case lifecycle.FindRoute:
		return "find the route"
	case lifecycle.SaveFiles:
		return "save the files"
	case lifecycle.Erase:
		return "erase"
	}
	return fmt.Sprintf("%T%+v", effect, effect)
}

// State returns a line that says where a session stands.
func (p *Printer) State(s *lifecycle.State) string {
	list := []string{string(s.Phase())}
	for _, it := range s.Inbox {
		list = append(list, Words(p.item(it.ID), string(it.Delivery), When(it.Wake, "wake"), When(it.Parked, "parked")))
	}
	for _, r := range s.Requests() {
		list = append(list, p.name("request", r.ID))
	}
	for _, job := range s.Jobs {
		list = append(list, p.name("job", job.ID))
	}
	for _, child := range s.Children {
		list = append(list, Words(p.name("child", child.Child), When(child.Background, "background")))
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

func (p *Printer) attempt(message string, attempt int) string {
	if strings.HasPrefix(message, "msg_") { // Any other is named after its inbox item.
		message = p.name("step", message)
	}
	return Words(message, When(attempt > 1, fmt.Sprint("attempt ", attempt)))
}

func showFailure(f *session.Failure, message bool) string {
	if f == nil {
		return ""
	}
	return Words("("+f.Type+")", When(message, f.Message))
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

func showTotal(u session.Usage) string { return When(u.Output > 0, fmt.Sprint("total=", u.Output)) }

// Between returns the time from one moment to another.
func Between(from, to session.Millis) time.Duration { return time.Duration(to-from) * time.Millisecond }

// When returns word if the condition holds, and "" otherwise.
func When(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

// Words joins the words that are not empty.
func Words(list ...string) string { return strings.Join(strings.Fields(strings.Join(list, " ")), " ") }

func (p *Printer) budgetDetail(e session.Event) string {
	switch d := e.Data.(type) {
	case session.BudgetSet:
		if d.Budget == nil {
			return "default"
		}
		return Spend(session.Spend(*d.Budget))
	case session.Wasted:
		return showTotal(d.Total)
	case session.Charged:
		return Words(p.name("charge", d.ID), Spend(d.Spend))
	case session.ChildCharged:
		return Spend(d.Spend)
	case session.Billed:
		var names []string
		for _, id := range d.Charges {
			names = append(names, p.name("charge", id))
		}
		return Words(names...)
	case session.Paused:
		return Words(string(d.Limit), d.Session, d.User, d.Day, d.Month)
	case session.FellBack:
		return "to " + d.To.ID
	}
	return ""
}

func (p *Printer) charges(charges []session.Charged) (names string) {
	for _, c := range charges {
		names = Words(names, p.name("charge", c.ID))
	}
	return names
}

// Spend prints the figures that are not zero.
func Spend(s session.Spend) string {
	return Words(When(s.Tokens != 0, fmt.Sprint("tokens=", s.Tokens)), When(s.Steps != 0, fmt.Sprint("steps=", s.Steps)),
		When(s.TimeMs != 0, fmt.Sprint("time=", time.Duration(s.TimeMs)*time.Millisecond)))
}
