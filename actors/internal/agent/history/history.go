// Package history turns a session's transcript into what a model is sent.
//
// It guarantees that a model sees only the context: the latest summary, the prompts
// that it has carried over and the finished messages after it, without those that a revert
// has discarded or the attachments that the model refuses. Large texts and files stay
// in their blobs, and are loaded only within the host's budget of bytes in flight.
package history

import (
	"errors"
	"io"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/model"
)

// Source is where transcripts are stored. [store.Store] documents the methods.
type Source interface {
	ContextStart(state *lifecycle.State) (compaction session.Input, from uint64, err error)
	RecentTranscript(state *lifecycle.State, tail []session.Event, from uint64, visit func(session.Message) bool) error
	Messages(state *lifecycle.State, page store.Page) ([]session.Message, error)
	LoadBlobs(in session.Input) (session.Input, error)
	OpenBlob(blob session.Blob) io.Reader
}

// Reader reads the context of one session at one moment.
type Reader struct {
	Source   Source
	State    *lifecycle.State
	InFlight *inflight.Budget
	// LeftOut are the attachments that the model gets as notes.
	LeftOut []session.FileRange
}

// Messages returns all that a model is to see of the session.
func (r Reader) Messages() ([]session.Message, error) {
	start, err := r.start()
	if err != nil {
		return nil, err
	}
	messages, err := r.opening(start)
	if err != nil {
		return nil, err
	}
	err = r.Source.RecentTranscript(r.State, nil, start.from, func(m session.Message) bool {
		if m.Open() {
			return false
		}
		if shown, ok := forModel(m); ok {
			messages = append(messages, r.leaveOut(shown))
		}
		return true
	})
	return messages, err
}

// HasNote reports whether the host has made a note with this text since the context began.
// If the transcript cannot be read, it has not.
func (r Reader) HasNote(text string) bool {
	found := false
	err := r.visitContext(func(m session.Message) bool {
		if m.Kind == session.SyntheticMessage && m.Input.Text == text {
			found = true
		}
		return !found
	})
	return found && err == nil
}

// visitContext visits the stored messages of the context in order, until visit returns false.
// It leaves out the prompts that a compaction has carried over.
func (r Reader) visitContext(visit func(session.Message) bool) error {
	_, from, err := r.Source.ContextStart(r.State)
	if err != nil {
		return err
	}
	return r.Source.RecentTranscript(r.State, nil, from, visit)
}

// FirstPrompt returns the text of the session's first prompt.
func (r Reader) FirstPrompt() (string, error) {
	first, err := r.Source.Messages(r.State, store.Page{Before: r.State.Next, Limit: 1, Kind: session.UserMessage})
	if len(first) == 0 {
		return "", errors.Join(err, errors.New("there is no prompt"))
	}
	return first[0].Input.Text, nil
}

// Cache keeps a conversation between steps, so that each message is read and encoded
// once. The zero value is empty. It is not safe for concurrent use.
type Cache struct {
	endpoint     *model.Endpoint
	edition      uint64
	leftOut      []session.FileRange
	conversation *model.Conversation
	next         uint64 // the first event that the conversation lacks
}

// Models begins conversations.
type Models interface {
	NewConversation(*model.Endpoint) *model.Conversation
}

// Update brings the conversation up to the open step, and returns it. It starts afresh
// after a compaction, a revert, or a change of the model or of what is left out. tail holds
// the session's last events, if the caller has them.
func (c *Cache) Update(
	r Reader, tail []session.Event, models Models, endpoint *model.Endpoint,
) (*model.Conversation, error) {
	if c.endpoint != endpoint || c.edition != r.State.Context.Edition || !slices.Equal(c.leftOut, r.LeftOut) {
		if err := c.restart(r, models, endpoint); err != nil {
			return nil, err
		}
	}
	err := r.Source.RecentTranscript(r.State, tail, c.next, func(m session.Message) bool { return c.add(r, &m) })
	if err != nil || !c.conversation.Overfull() {
		return c.conversation, err
	}
	// It has too many images and PDFs. Only a new encoding can leave out the earlier ones.
	messages, err := r.Messages()
	if err == nil {
		c.conversation.Set(messages)
	}
	return c.conversation, err
}

// restart begins a new conversation with what opens the context.
func (c *Cache) restart(r Reader, models Models, endpoint *model.Endpoint) error {
	start, err := r.start()
	if err != nil {
		return err
	}
	opening, err := r.opening(start)
	if err != nil {
		return err
	}
	*c = Cache{
		endpoint:     endpoint,
		edition:      r.State.Context.Edition,
		conversation: models.NewConversation(endpoint),
		leftOut:      r.LeftOut,
		next:         start.from,
	}
	for _, m := range opening {
		c.conversation.Add(m)
	}
	return nil
}

// add appends m unless it is still open, and reports whether it has.
func (c *Cache) add(r Reader, m *session.Message) bool {
	if m.Open() {
		c.next = m.Seq
		return false
	}
	if shown, ok := forModel(*m); ok {
		c.conversation.Add(r.leaveOut(shown))
	}
	c.next = m.Seq + 1
	return true
}
