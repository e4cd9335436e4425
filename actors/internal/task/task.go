package task

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace"
)

// task is a task's record. Its JSON is stored.
type task struct {
	// Task has the outcome from the state finishing on, and the whole result once it has ended.
	session.Task
	Spec   spec            `json:"spec"`
	Caller identity.Caller `json:"caller,omitzero"`
	// By is the person who has last cancelled, resumed or deleted it, whom the journal names for what
	// follows from that. It is empty if the task has since begun or ended by itself.
	By string `json:"by,omitempty"`
	// Place is the task's position in its batch, or in its user's line.
	Place int `json:"place,omitempty"`
	// Location is set once the task's directory exists.
	Location *location `json:"location,omitempty"`

	// Runs counts the task's start and each resume, and Inputs what it has given its session.
	Runs   int `json:"runs,omitempty"`
	Inputs int `json:"inputs,omitempty"`
	// Followup is the text of the latest input, unless that is the task's own prompt.
	Followup string `json:"followup,omitempty"`
	// Sent says that the session has the latest input, and Prompted that it has the first.
	Sent     bool `json:"sent,omitempty"`
	Prompted bool `json:"prompted,omitempty"`
	// BudgetDue says that the session has yet to be given the budget in Spec.
	BudgetDue bool `json:"budgetDue,omitempty"`
	// Corrections counts the answers of this run that the schema has refused.
	Corrections int `json:"corrections,omitempty"`

	// Asking says that it waits for a person, and so leaves room for another of its user's.
	Asking bool `json:"asking,omitempty"`

	// Requeued says that the task is in its batch's queue, though it has ended.
	Requeued bool `json:"requeued,omitempty"`
	// Unannounced says that its end has yet to be announced.
	Unannounced bool `json:"unannounced,omitempty"`
	// Dropped says that its session and its workspace are to go, and Freed that they have.
	// Erased says that the record follows them. A batch keeps it, so as not to repeat the task.
	Dropped bool `json:"dropped,omitempty"`
	Freed   bool `json:"freed,omitempty"`
	Erased  bool `json:"erased,omitempty"`
}

// location is where a task's session works, and whose it is. That is the task's user, unless an
// admin has sent the task into a member's workspace.
type location struct {
	session.Location
	User string `json:"user,omitempty"`
}

// The lists of tasks. All but the first two belong to a batch. A user has a queuedList, of the
// tasks in line, and a runningList too. By itself, queuedList has the lines of all users.
const (
	// activeList has the tasks that need a driver.
	activeList = "active"
	loneList   = "lone"

	allList = "all"
	// waitingList has the tasks that the batch is to start: those in queuedList, and the requeued.
	waitingList = "waiting"
	queuedList  = "queued"
	runningList = "running"
	// A batch has a list for each outcome too, and one for each pageSize of its places.
	pageSize = 200
)

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// keyOf returns the id of a task's record.
func keyOf(ref session.TaskRef) string {
	if ref.Batch == "" {
		return "-/" + qualified(ref.User, ref.ID)
	}
	return listOf(batchKey(ref), ref.ID)
}

// sessionList names the list that has only the task of one session.
func sessionList(id string) string { return "session/" + id }

func listOf(batch, name string) string { return digest([]byte(batch)) + "/" + name }

func pageOf(batch string, place int) string { return listOf(batch, strconv.Itoa(place/pageSize)) }

func (t *task) index() record.Index {
	lists := []string{sessionList(t.Session)}
	if t.active() {
		lists = append(lists, activeList)
	}
	if t.User != "" && !t.Erased {
		lists = append(lists, t.userLists()...)
	}
	if t.Batch == "" {
		if !t.Erased {
			lists = append(lists, loneList)
		}
		return record.Index{Scopes: lists}
	}
	batch := batchKey(t.TaskRef)
	progress := runningList
	switch t.State {
	case session.TaskQueued:
		progress = queuedList
	case session.TaskEnded:
		progress = string(t.Outcome)
	}
	lists = append(lists, listOf(batch, allList), pageOf(batch, t.Place))
	if !t.Erased || t.underWay() { // One that is on its way out has no outcome to count.
		lists = append(lists, listOf(batch, progress))
	}
	if t.waiting() {
		lists = append(lists, listOf(batch, waitingList))
	}
	return record.Index{Scopes: lists}
}

func (t *task) userLists() []string {
	lists := []string{namesakeList(keyOf(session.TaskRef{ID: t.ID, Batch: t.Batch}))}
	if t.working() && !t.Asking {
		lists = append(lists, userList(t.User, runningList))
	}
	if t.Batch != "" {
		return lists // It is found through its batch.
	}
	if t.inLine() {
		lists = append(lists, queuedList, userList(t.User, queuedList))
	}
	if t.underWay() || t.inLine() {
		lists = append(lists, userList(t.User, activeList))
	}
	return append(lists, userList(t.User, allList))
}

func (t *task) underWay() bool { return t.State != session.TaskQueued && t.State != session.TaskEnded }

// working reports whether the task is under way, and its outcome is still open.
func (t *task) working() bool { return t.underWay() && t.State != session.TaskFinishing }

func (t *task) active() bool {
	return t.underWay() || t.Unannounced || t.Erased || (t.Dropped && !t.Freed)
}

func (t *task) waiting() bool {
	return !t.Dropped && (t.State == session.TaskQueued || (t.State == session.TaskEnded && t.Requeued))
}

func (t *task) unsuccessful() bool {
	return t.State == session.TaskEnded && t.Outcome != session.Succeeded
}

// view returns the task as clients see it.
func (t *task) view() session.Task {
	view := t.Task
	if t.inLine() {
		view.Reason = reasonQueued
	}
	if t.State != session.TaskEnded {
		view.TaskResult = session.TaskResult{}
		return view
	}
	// A script that reads the result should find these even if they are empty.
	view.Files = append([]session.ChangedFile{}, t.Files...)
	view.Rejected = append([]session.RejectedCall{}, t.Rejected...)
	view.Cost = new(t.Spent.Cost)
	return view
}

// derive returns the id of the task's nth thing of a kind.
func (t *task) derive(prefix string, now session.Millis, n int) string {
	return ids.Derive(prefix, int64(now), t.Session+prefix, uint64(n))
}

// start begins the task, or goes on with it after an end without success. resumed says that
// its session has gone on already, and needs no input.
func (t *task) start(now session.Millis, resumed bool) {
	previous := t.TaskResult
	t.TaskResult = session.TaskResult{}
	t.Runs++
	t.Started = now
	t.Ended = 0
	t.Deadline = 0
	if t.Spec.TimeoutMs > 0 {
		t.Deadline = now + session.Millis(t.Spec.TimeoutMs)
	}
	t.Corrections = 0
	t.Asking = false
	t.Requeued = false

	switch {
	case !t.Prompted:
		t.State = session.TaskPreparing
		if t.Spec.Source != nil && t.Workspace == "" {
			t.Workspace = t.derive(workspace.ManagedPrefix, now, t.Runs)
		}
		if t.Inputs == 0 {
			t.queueInput(now, "")
		}
	case resumed:
		t.State = session.TaskRunning
		t.Sent = true
		t.BudgetDue = false // It was set before the session went on.
	case previous.Failure.Type == session.FailurePush:
		t.State = session.TaskFinishing // The work is done, and only the push is left.
		t.TaskResult = session.TaskResult{Outcome: session.Succeeded, Answer: previous.Answer, Result: previous.Result}
	default:
		t.State = session.TaskRunning
		t.queueInput(now, goOn(previous.Failure))
	}
}

func goOn(cause *session.Failure) string {
	if cause.Type == session.FailureSchema {
		return "Your final message did not match the schema. Reply again, with only the JSON."
	}
	return "The task was stopped before its end, and has now been resumed. Its commands and subagents were ended. " +
		"Check where the work stands, finish it, and give your final answer."
}

// queueInput makes text the session's next input.
func (t *task) queueInput(now session.Millis, text string) {
	t.Inputs++
	t.Prompt = t.derive("msg_", now, t.Inputs)
	t.Followup = text
	t.Sent = false
}

// conclude settles the task's outcome, unless it has one, and reports whether it did.
func (t *task) conclude(v verdict) bool {
	if t.State != session.TaskQueued && !t.working() {
		return false
	}
	t.State = session.TaskFinishing
	t.TaskResult = v.TaskResult
	t.Requeued = v.requeue
	t.By = v.by
	return true
}

// cancel stops the task for good, and reports whether that has changed it.
func (t *task) cancel(by string) bool {
	wasRequeued := t.Requeued
	t.Requeued = false
	v := interrupted(session.FailureAborted, "The task was cancelled. "+t.howToGoOn())
	v.by = by
	concluded := t.conclude(v)
	return concluded || wasRequeued
}

// drop ends the task and has all that it made freed. With erase, the record goes too. It
// reports whether that has changed the task.
func (t *task) drop(erase bool, by string) bool {
	if t.Dropped && (t.Erased || !erase) {
		return false
	}
	if t.State == session.TaskQueued {
		t.State = session.TaskEnded // It has made nothing, and nobody need be told.
		t.TaskResult = deleted().TaskResult
	}
	t.conclude(deleted())
	t.Requeued = false
	t.By = by
	t.Dropped = true
	t.Erased = t.Erased || erase
	return true
}

// restored ends a task that was under way or in line. Its original may have gone on, and even pushed.
func (t *task) restored() {
	t.Unannounced = false
	if !t.underWay() && !t.inLine() {
		return
	}
	t.Prompted = t.Prompted || t.Sent
	t.State = session.TaskEnded
	t.Ended = max(t.Started, t.Created)
	t.Requeued = false
	t.TaskResult = failed(session.FailureUnknown, "The task was under way when its data was copied by a backup or a repair, "+
		"so it may have gone on since. Check its work. "+t.howToGoOn()).TaskResult
}

// howToGoOn says what a person can do about a task that has not succeeded.
func (t *task) howToGoOn() string {
	retry := "send it with --retry"
	if t.Batch != "" {
		retry = "send the batch with --retry"
	}
	if t.Prompted {
		return fmt.Sprintf("To go on with it, %s, or run `troupe session resume %s`.", retry, t.Session)
	}
	return "To try again, " + retry + "."
}
