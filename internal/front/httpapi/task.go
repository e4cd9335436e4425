package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// maxTaskPoll is how long a wait for a task's next change lasts if there is none.
const maxTaskPoll = 30 * time.Second

// Tasks keeps a host's tasks and batches. One that does not exist gives [session.ErrNotFound].
type Tasks interface {
	Start(ctx context.Context, n session.NewTask) (session.Task, error)
	Retry(ctx context.Context, n session.NewTask) (session.Task, error)
	Task(ctx context.Context, ref session.TaskRef) (session.Task, error)
	TaskOf(ctx context.Context, id string) (session.Task, error)
	List(ctx context.Context, q session.TaskQuery) (session.TaskPage, error)
	// Await returns the task as it stands also if ctx ends first.
	Await(ctx context.Context, ref session.TaskRef, done func(session.Task) bool) (session.Task, error)
	Cancel(ctx context.Context, ref session.TaskRef) (session.Task, error)
	Resume(ctx context.Context, ref session.TaskRef) (session.Task, error)
	Delete(ctx context.Context, ref session.TaskRef) error
	Rejected(ctx context.Context, id string) (session.Rejections, error)

	StartBatch(ctx context.Context, n session.NewBatch) (session.Batch, error)
	Batch(ctx context.Context, ref session.BatchRef) (session.Batch, error)
	Batches(ctx context.Context) ([]session.Batch, error)
	CancelBatch(ctx context.Context, ref session.BatchRef) (session.Batch, error)
	DeleteBatch(ctx context.Context, ref session.BatchRef) error
}

func taskRoutes() []route {
	const (
		tasks      = "/api/troupe/task"
		oneTask    = tasks + "/{taskID}"
		batches    = "/api/troupe/batch"
		oneBatch   = batches + "/{batchID}"
		oneSession = "/api/troupe/session/{sessionID}"
	)
	return []route{
		jsonRoute(inputOwner, "POST "+tasks, "troupe.task.start", "Start a task, or get the one that has its id", (*Server).startTask),
		jsonRoute(ownOnly, "GET "+tasks, "troupe.task.list", "List the tasks of a batch, or of none", (*Server).listTasks),
		jsonRoute(taskOwner, "GET "+oneTask, "troupe.task.get", "Get a task, with its result if it has ended", onTask(Tasks.Task)),
		longLived(jsonRoute(taskOwner, "POST "+oneTask+"/wait", "troupe.task.wait", "Wait until a task has ended", (*Server).waitTask)),
		jsonRoute(taskOwner, "POST "+oneTask+"/cancel", "troupe.task.cancel", "Begin to stop a task", onTask(Tasks.Cancel)),
		jsonRoute(taskOwner, "POST "+oneTask+"/resume", "troupe.task.resume",
			"Go on with a task that has ended without success", onTask(Tasks.Resume)),
		noContentRoute(taskOwner, "DELETE "+oneTask, "troupe.task.delete",
			"Erase a task with its session and its workspace", (*Server).deleteTask),
		jsonRoute(sessionOwner, "GET "+oneSession+"/task", "troupe.session.task", "Get the task of a session", (*Server).taskOf),
		jsonRoute(sessionOwner, "GET "+oneSession+"/rejected", "troupe.session.rejected",
			"List the rejected calls of a session and its subagents", (*Server).rejected),

		jsonRoute(inputOwner, "POST "+batches, "troupe.batch.start", "Start a batch, or do what is left of it", (*Server).startBatch),
		jsonRoute(ownOnly, "GET "+batches, "troupe.batch.list", "List the batches", (*Server).listBatches),
		jsonRoute(batchOwner, "GET "+oneBatch, "troupe.batch.get", "Get a batch's progress", onBatch(Tasks.Batch)),
		jsonRoute(batchOwner, "POST "+oneBatch+"/cancel", "troupe.batch.cancel", "Begin to stop a batch", onBatch(Tasks.CancelBatch)),
		noContentRoute(batchOwner, "DELETE "+oneBatch, "troupe.batch.delete", "Erase a batch with all its tasks", (*Server).deleteBatch),
	}
}

// ofUser says whose task or batch an id means.
type ofUser struct {
	User *string `query:"user" doc:"A user's id, or empty for the caller. Without it, an admin also finds the only one that has the id."`
}

// userFor returns the user in a reference to id. An id that a client has chosen may be anybody's,
// so a request that destroys never takes it for another user's unasked. One that was made up is unique.
func (in ofUser) userFor(id string, destroys bool) string {
	madeUp := strings.HasPrefix(id, "tsk_") || strings.HasPrefix(id, "bat_")
	switch {
	case orZero(in.User) != "":
		return *in.User
	case madeUp || (in.User == nil && !destroys):
		return session.AnyUser
	}
	return ""
}

type inTask struct {
	ofUser
	ID    string `path:"taskID"`
	Batch string `query:"batch" doc:"The batch that the task belongs to, if any."`
}

func (in inTask) ref(destroys bool) session.TaskRef {
	return session.TaskRef{ID: in.ID, Batch: in.Batch, User: in.userFor(cmp.Or(in.Batch, in.ID), destroys)}
}

type inBatch struct {
	ofUser
	ID string `path:"batchID"`
}

func (in inBatch) ref(destroys bool) session.BatchRef {
	return session.BatchRef{ID: in.ID, User: in.userFor(in.ID, destroys)}
}

type (
	taskData  = protocol.Data[session.Task]
	batchData = protocol.Data[session.Batch]
)

// orMissing keeps a missing task or batch from being reported as a missing session.
func orMissing(err error, tag, what, id string) error {
	if errors.Is(err, session.ErrNotFound) {
		return notFound(tag, what, id)
	}
	return err
}

func (in inTask) explain(err error) error {
	return orMissing(err, protocol.TagTaskNotFound, "Task", in.ID)
}

func (in inBatch) explain(err error) error {
	return orMissing(err, protocol.TagBatchNotFound, "Batch", in.ID)
}

func onTask(
	f func(Tasks, context.Context, session.TaskRef) (session.Task, error),
) func(*Server, context.Context, inTask) (taskData, error) {
	return func(s *Server, ctx context.Context, in inTask) (taskData, error) {
		t, err := f(s.host.Tasks, ctx, in.ref(false))
		return data(t), in.explain(err)
	}
}

func onBatch(
	f func(Tasks, context.Context, session.BatchRef) (session.Batch, error),
) func(*Server, context.Context, inBatch) (batchData, error) {
	return func(s *Server, ctx context.Context, in inBatch) (batchData, error) {
		b, err := f(s.host.Tasks, ctx, in.ref(false))
		return data(b), in.explain(err)
	}
}

type newTask struct {
	Retry bool `query:"retry" doc:"Go on with the task if it has ended without success, under this budget and timeout."`
	Body  session.NewTask
}

func (s *Server) startTask(ctx context.Context, in newTask) (taskData, error) {
	if in.Body.Repository == "" && in.Body.Directory == "" {
		in.Body.Directory = s.orDefault(ctx, "")
	}
	start := s.host.Tasks.Start
	if in.Retry {
		start = s.host.Tasks.Retry
	}
	t, err := start(ctx, in.Body)
	return data(t), inTask{ID: in.Body.ID}.explain(err)
}

type taskQuery struct {
	ofUser
	Batch  string `query:"batch" doc:"List this batch's tasks, in their order."`
	Cursor string `query:"cursor" doc:"The next of the page before."`
	Limit  uint   `query:"limit" min:"1" max:"200"`
}

func (s *Server) listTasks(ctx context.Context, in taskQuery) (session.TaskPage, error) {
	q := session.TaskQuery{Batch: in.Batch, User: in.userFor(in.Batch, false), Cursor: in.Cursor, Limit: int(in.Limit)}
	page, err := s.host.Tasks.List(ctx, q)
	return page, inBatch{ID: in.Batch}.explain(err)
}

type taskWait struct {
	inTask
	Body *protocol.SeenTask
}

func (s *Server) waitTask(ctx context.Context, in taskWait) (taskData, error) {
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	seen := in.Body
	if seen != nil {
		ctx, cancel = context.WithTimeout(ctx, maxTaskPoll)
		defer cancel()
	}
	t, err := s.host.Tasks.Await(ctx, in.ref(false), func(t session.Task) bool {
		return t.State == session.TaskEnded || (seen != nil && *seen != protocol.SeenTask{State: t.State, Prompt: t.Prompt})
	})
	if errors.Is(err, context.DeadlineExceeded) && t.ID != "" {
		err = nil
	}
	return data(t), in.explain(err)
}

func (s *Server) deleteTask(ctx context.Context, in inTask) error {
	return in.explain(s.host.Tasks.Delete(ctx, in.ref(true)))
}

func (s *Server) taskOf(ctx context.Context, in inSession) (taskData, error) {
	t, err := s.host.Tasks.TaskOf(ctx, in.Session)
	if errors.Is(err, session.ErrNotFound) {
		err = refusal(http.StatusNotFound, protocol.TagTaskNotFound, "No task has the session "+in.Session)
	}
	return data(t), err
}

func (s *Server) rejected(ctx context.Context, in inSession) (protocol.Data[session.Rejections], error) {
	rejected, err := s.host.Tasks.Rejected(ctx, in.Session)
	return data(rejected), err
}

func (s *Server) startBatch(ctx context.Context, in struct{ Body session.NewBatch }) (batchData, error) {
	if defaults := &in.Body.Defaults; defaults.Repository == "" && defaults.Directory == "" {
		defaults.Directory = s.orDefault(ctx, "")
	}
	b, err := s.host.Tasks.StartBatch(ctx, in.Body)
	return data(b), inBatch{ID: in.Body.ID}.explain(err)
}

func (s *Server) listBatches(ctx context.Context, _ none) (protocol.Data[[]session.Batch], error) {
	all, err := s.host.Tasks.Batches(ctx)
	return data(all), err
}

func (s *Server) deleteBatch(ctx context.Context, in inBatch) error {
	return in.explain(s.host.Tasks.DeleteBatch(ctx, in.ref(true)))
}
