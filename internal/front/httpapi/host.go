package httpapi

import (
	"context"
	"io"
	"iter"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/config/accounts"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/secret/vault"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// Host is all that a server needs of its host. Every field is required. Package actors
// fills it in, and documents the methods that its own Host has too.
type Host struct {
	Sessions
	Node      port.Node
	Offer     *directory.Offer
	Backups   backup.Source
	Audit     *audit.Log
	Schedules Schedules
	Tasks     Tasks
	Users     *users.Registry
	Usage     Usage
	Disks     Disks
	// Workspaces are those that the host owns.
	Workspaces *managed.Manager
	// AwaitRemoval returns a removed user once their work has stopped and any erasure is done, or ctx has ended.
	AwaitRemoval func(ctx context.Context, id string) (users.User, error)
	// InFlight bounds the bytes that all requests and replies hold in memory.
	InFlight *inflight.Budget
	// Vault has the users' secrets, and Accounts the models that those let them use.
	Vault    *vault.Store
	Accounts *accounts.Accounts
	// Sealed are the other parts that store sealed values.
	Sealed []vault.Holder
	// JobLog returns the file that has a job's output.
	JobLog func(session, job string) string
	// UploadDir is where a large upload waits, in a file with no name.
	UploadDir string
	// RequestBytes bounds a request's body.
	RequestBytes int
	// SubscriberBytes bounds the events that wait for one client.
	SubscriberBytes int
}

// Sessions reaches a host's sessions. In what it returns, large content is only named by a
// [session.Blob], so that a server can stream it with OpenBlob and never hold it.
type Sessions struct {
	Reader
	Streams
	Control
	History
	Asking
	Budgets
}

// Reader reads sessions.
type Reader interface {
	// Owner returns a session's user, whoever asks.
	Owner(ctx context.Context, id string) (string, error)
	Info(ctx context.Context, id string) (session.Info, error)
	Status(ctx context.Context, id string) (session.Status, error)
	Instructions(ctx context.Context, id string) ([]session.Instruction, error)
	Messages(ctx context.Context, id string, q session.MessageQuery) ([]session.Message, error)
	Message(ctx context.Context, id, message string) (session.Message, error)
	Transcript(ctx context.Context, id string) (session.Info, iter.Seq2[session.Message, error], error)
	Inbox(ctx context.Context, id string) ([]session.Item, error)
	Item(ctx context.Context, id, item string) (session.Item, error)
	List(ctx context.Context, q session.ListQuery) ([]session.Info, error)
	Total(ctx context.Context, info session.Info) (session.Usage, error)
	Active(ctx context.Context) ([]string, error)
	Outputs(ctx context.Context, directory string) ([]session.Output, error)
	Jobs(ctx context.Context, directory string) ([]session.SessionJob, error)
}

// Streams takes prompts in, and gives events and blobs out.
type Streams interface {
	Prompt(ctx context.Context, id string, p session.Prompt) (session.Item, error)
	Watch(id string, f func([]session.Event)) (stop func())
	// OnGap calls f, which must not block, when this node cannot give its watchers an event of a user's.
	OnGap(f func(user string)) (stop func())
	Subscribe(id string) Subscription
	Log(ctx context.Context, id string, q session.LogQuery) iter.Seq2[session.Event, error]
	// OpenBlob's reader gives [session.ErrNotFound] once the blob's session is deleted.
	OpenBlob(b session.Blob) io.Reader
	// Ancestors returns a session's parent, that one's parent, and so on. It asks no
	// session and no other node, so a watcher may call it.
	Ancestors(id string) []string
}

// Subscription is a live feed of events.
type Subscription interface {
	Next(ctx context.Context) (session.Event, error)
	Close()
}

// Control makes, changes and stops sessions.
type Control interface {
	Ready() error
	Closing() <-chan struct{}
	Create(ctx context.Context, n session.NewSession) (session.Info, error)
	Delete(ctx context.Context, id string) error
	Interrupt(ctx context.Context, id string, how session.Interrupt) (bool, error)
	Resume(ctx context.Context, id string, release bool) (bool, error)
	Wait(ctx context.Context, id string) error
	Change(ctx context.Context, id string, change session.Changed) error
	Switch(ctx context.Context, id, agent string, model session.ModelRef) error
	Instruct(ctx context.Context, id string, entry session.Instruction) error
	MarkViewed(ctx context.Context, id string, idle session.Millis) error
	DropItem(ctx context.Context, id, item string) error
	SetDelivery(ctx context.Context, id, item string, d session.Delivery) error
}

// History copies and undoes what sessions have done.
type History interface {
	Fork(ctx context.Context, id, before string) (session.Info, error)
	ForkWithFiles(ctx context.Context, id, before string) (session.Info, error)
	ImportFrom(ctx context.Context, info session.Info, messages iter.Seq2[session.Message, error]) (session.Info, error)
	Diff(ctx context.Context, id string, q session.DiffQuery) ([]session.FileDiff, error)
	Changes(ctx context.Context, id string, patches bool) (session.Changes, error)
	StageRevert(ctx context.Context, id, message string, files bool) (session.Revert, error)
	ClearRevert(ctx context.Context, id string) error
	CommitRevert(ctx context.Context, id string) error
}

// Asking has the approvals and questions that wait for a person, and the saved approvals.
type Asking interface {
	Attention(ctx context.Context) (session.Attention, error)
	Requests(ctx context.Context, directory string) ([]session.Request, error)
	Request(ctx context.Context, id, request string) (session.Request, *session.Answer, error)
	Answer(ctx context.Context, id, request string, a session.Answer) error
	Approvals(ctx context.Context, project string) ([]session.Approval, error)
	RemoveApproval(ctx context.Context, id string) error
}

// Budgets reads and limits spending.
type Budgets interface {
	Budget(ctx context.Context, id string) (session.Account, error)
	SetBudget(ctx context.Context, id string, b *session.Budget) error
	DayBudget(ctx context.Context) (session.Account, error)
	SetDayBudget(ctx context.Context, b *session.Budget) error
}
