package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

const (
	tasksPath   = "/api/troupe/task"
	batchesPath = "/api/troupe/batch"
)

func taskPath(ref session.TaskRef, action string) string {
	// The user is sent even if it is empty, so that an admin never gets another's task by mistake.
	query := url.Values{"user": {ref.User}}
	if ref.Batch != "" {
		query.Set("batch", ref.Batch)
	}
	return tasksPath + "/" + url.PathEscape(ref.ID) + action + "?" + query.Encode()
}

func batchPath(ref session.BatchRef, action string) string {
	return batchesPath + "/" + url.PathEscape(ref.ID) + action + "?user=" + url.QueryEscape(ref.User)
}

// StartTask gives the server a task, or returns the one that has t.ID. It generates an id if
// t has none, and retries for as long as a turn would try to reconnect. Only Troupe has tasks.
func (c *Client) StartTask(ctx context.Context, t session.NewTask) (session.Task, error) {
	t.ID = cmp.Or(t.ID, ids.New("tsk_"))
	return persist[session.Task](ctx, c, rest.Request{Method: http.MethodPost, Path: tasksPath, Body: t})
}

// RetryTask is [Client.StartTask], but goes on with the task if it has ended without success,
// under the budget and the timeout of t.
func (c *Client) RetryTask(ctx context.Context, t session.NewTask) (session.Task, error) {
	t.ID = cmp.Or(t.ID, ids.New("tsk_"))
	return persist[session.Task](ctx, c, rest.Request{Method: http.MethodPost, Path: tasksPath + "?retry=true", Body: t})
}

// Task returns a task as it stands.
func (c *Client) Task(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	return get[session.Task](ctx, c.read, taskPath(ref, ""))
}

// TaskOf returns the task that a session belongs to. If there is none, the error is an
// [*Error] of status 404.
func (c *Client) TaskOf(ctx context.Context, id string) (session.Task, error) {
	return get[session.Task](ctx, c.read, troupePath(id)+"/task")
}

// WaitTask returns a task once it has ended. It recovers as a turn does.
func (c *Client) WaitTask(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	return c.awaitTask(ctx, ref, func(t session.Task) bool { return t.State == session.TaskEnded })
}

// NextTask returns a task once its state or its prompt is no longer that of seen, or at once
// if it has ended. It recovers as a turn does.
func (c *Client) NextTask(ctx context.Context, seen session.Task) (session.Task, error) {
	return c.awaitTask(ctx, seen.TaskRef, func(t session.Task) bool {
		return t.State == session.TaskEnded || t.State != seen.State || t.Prompt != seen.Prompt
	})
}

// awaitTask asks for each change of a task until one satisfies done. The server answers
// every half minute in any case, so each wait begins with all of its attempts.
func (c *Client) awaitTask(ctx context.Context, ref session.TaskRef, done func(session.Task) bool) (session.Task, error) {
	// The first answer comes at once, since no task has this prompt.
	seen := protocol.SeenTask{State: session.TaskQueued, Prompt: "-"}
	for {
		r := rest.Request{Method: http.MethodPost, Path: taskPath(ref, "/wait"), Body: seen, Timeout: c.requestTimeout()}
		t, err := persist[session.Task](ctx, c, r)
		if err != nil || done(t) {
			return t, err
		}
		seen = protocol.SeenTask{State: t.State, Prompt: t.Prompt}
	}
}

// CancelTask stops a task, unless it has ended or is being pushed. It does not wait for
// the work to stop: [Client.WaitTask] does.
func (c *Client) CancelTask(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	return persist[session.Task](ctx, c, rest.Request{Method: http.MethodPost, Path: taskPath(ref, "/cancel")})
}

// ResumeTask goes on with a task that has ended without success, as [Client.Resume] does
// for its session. Any other task stays as it is.
func (c *Client) ResumeTask(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	var reply protocol.Data[session.Task]
	err := c.call(ctx, http.MethodPost, taskPath(ref, "/resume"), nil, &reply)
	return reply.Data, err
}

// DeleteTask stops a task, and erases it with its session and its workspace.
func (c *Client) DeleteTask(ctx context.Context, ref session.TaskRef) error {
	return c.do(ctx, rest.Request{Method: http.MethodDelete, Path: taskPath(ref, "")}, nil)
}

// Tasks yields the tasks of a batch in their order, or, if its ID is empty, those of no batch by
// their ids. An error is the last value.
func (c *Client) Tasks(ctx context.Context, batch session.BatchRef) iter.Seq2[session.Task, error] {
	return func(yield func(session.Task, error) bool) {
		query := url.Values{"batch": {batch.ID}, "user": {batch.User}, "limit": {strconv.Itoa(maxPage)}}
		for {
			var page session.TaskPage
			if err := c.read(ctx, tasksPath+"?"+query.Encode(), &page); err != nil {
				yield(session.Task{}, err)
				return
			}
			for _, t := range page.Tasks {
				if !yield(t, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("cursor", page.Next)
		}
	}
}

// StartBatch gives the server a batch, or what is new of the one that has b.ID. It generates
// an id if b has none, and retries as [Client.StartTask] does.
func (c *Client) StartBatch(ctx context.Context, b session.NewBatch) (session.Batch, error) {
	b.ID = cmp.Or(b.ID, ids.New("bat_"))
	return persist[session.Batch](ctx, c, rest.Request{Method: http.MethodPost, Path: batchesPath, Body: b})
}

// Batch returns a batch's progress. It retries as [Client.StartTask] does, so a loop over
// it outlasts a restart of the server.
func (c *Client) Batch(ctx context.Context, ref session.BatchRef) (session.Batch, error) {
	return persist[session.Batch](ctx, c, rest.Request{Method: http.MethodGet, Path: batchPath(ref, ""), Timeout: c.requestTimeout()})
}

// Batches returns all batches, oldest first.
func (c *Client) Batches(ctx context.Context) ([]session.Batch, error) {
	return get[[]session.Batch](ctx, c.read, batchesPath)
}

// CancelBatch stops a batch's running tasks, and starts no more until it is sent again.
// It does not wait for them to stop.
func (c *Client) CancelBatch(ctx context.Context, ref session.BatchRef) (session.Batch, error) {
	return persist[session.Batch](ctx, c, rest.Request{Method: http.MethodPost, Path: batchPath(ref, "/cancel")})
}

// DeleteBatch cancels a batch, and erases it with its tasks, their sessions and their workspaces.
func (c *Client) DeleteBatch(ctx context.Context, ref session.BatchRef) error {
	return c.do(ctx, rest.Request{Method: http.MethodDelete, Path: batchPath(ref, "")}, nil)
}

// persist makes a request that is safe to repeat, until it is answered or the attempts of a
// recovery are used up. It returns the reply's data.
func persist[T any](ctx context.Context, c *Client, r rest.Request) (T, error) {
	ctx, done := withCancelFrom(ctx, c.life)
	defer done()
	for attempt := 1; ; attempt++ {
		var reply protocol.Data[T]
		err := c.do(ctx, r, &reply)
		if err == nil {
			c.hasTasks.Store(true)
			return reply.Data, nil
		}
		if permanent(err) {
			return reply.Data, causeOrErr(ctx, err)
		}
		again := c.backOff(ctx, attempt)
		if !again {
			return reply.Data, causeOrErr(ctx, err)
		}
	}
}
