package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// MaxApprovals bounds the saved approvals of a host.
	MaxApprovals = 10_000
	// No session's id is this, since those begin with "ses".
	approvalsStream = "approvals"
)

// Approvals are the saved approvals of all projects: a stream of their own,
// behind the same seam as the sessions. They are safe for concurrent use.
type Approvals struct {
	journal Journal

	mu    sync.Mutex
	next  uint64
	saved []session.Approval
}

type approvalRecord struct {
	Add    *session.Approval `json:"add,omitempty"`
	Remove string            `json:"remove,omitempty"`
}

// NewApprovals returns the approvals in j.
func NewApprovals(j Journal) *Approvals { return &Approvals{journal: j} }

// List returns a project's approvals, or all of them if project is empty.
func (a *Approvals) List(project string) ([]session.Approval, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.catchUp(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(a.saved), func(s session.Approval) bool {
		return project != "" && s.Project != project
	}), nil
}

// Add saves those of the approvals that are new.
func (a *Approvals) Add(approvals []session.Approval) error {
	return a.write(func() ([]approvalRecord, error) { return a.additions(approvals) })
}

func (a *Approvals) additions(approvals []session.Approval) ([]approvalRecord, error) {
	var records []approvalRecord
	for _, add := range approvals {
		if !slices.ContainsFunc(a.saved, func(s session.Approval) bool {
			return s.Project == add.Project && s.Action == add.Action && s.Resource == add.Resource
		}) {
			records = append(records, approvalRecord{Add: &add})
		}
	}
	if len(a.saved)+len(records) > MaxApprovals {
		return nil, fmt.Errorf("%w: the host has %d saved approvals; remove some", session.ErrLimit, len(a.saved))
	}
	return records, nil
}

// Remove deletes an approval, if it exists.
func (a *Approvals) Remove(id string) error {
	return a.write(func() ([]approvalRecord, error) {
		if !slices.ContainsFunc(a.saved, func(s session.Approval) bool { return s.ID == id }) {
			return nil, nil
		}
		return []approvalRecord{{Remove: id}}, nil
	})
}

// write appends what plan makes of the saved approvals, and plans again if
// another node has got in first.
func (a *Approvals) write(plan func() ([]approvalRecord, error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for try := 1; ; try++ {
		if err := a.catchUp(); err != nil {
			return err
		}
		records, err := plan()
		if err == nil {
			err = a.append(records)
		}
		if try == maxConflicts || !errors.Is(err, persistence.ErrSequence) {
			return err
		}
	}
}

// append leaves the cache to the next catchUp, which also resolves any doubt.
func (a *Approvals) append(records []approvalRecord) error {
	if len(records) == 0 {
		return nil
	}
	c := &persistence.Commit{Stream: approvalsStream, Seq: a.next}
	for _, r := range records {
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		c.Records = append(c.Records, text)
	}
	if err := a.journal.Append(c); err != nil {
		return fmt.Errorf("%w: cannot save approvals: %w", session.ErrUnavailable, err)
	}
	return nil
}

func (a *Approvals) catchUp() error {
	var failed error
	err := a.journal.Replay(approvalsStream, a.next, func(seq uint64, text []byte) bool {
		var r approvalRecord
		if err := json.Unmarshal(text, &r); err != nil {
			failed = fmt.Errorf("%w: approval %d: %w", persistence.ErrCorrupt, seq, err)
			return false
		}
		if r.Add != nil {
			a.saved = append(a.saved, *r.Add)
		} else {
			a.saved = slices.DeleteFunc(a.saved, func(s session.Approval) bool { return s.ID == r.Remove })
		}
		a.next = seq + 1
		return true
	})
	return readError("", cmp.Or(err, failed))
}
