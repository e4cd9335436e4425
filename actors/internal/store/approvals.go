package store

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

const (
	// MaxApprovals bounds the saved approvals of a host.
	MaxApprovals = 10_000
	// approvalsStream cannot clash with a session's id, since those begin with "ses".
	approvalsStream = "approvals"
)

// Approvals are the saved approvals of all projects: a rolling log in the same
// journal as the sessions. They are safe for concurrent use.
type Approvals struct {
	log   rolling
	saved []session.Approval
}

type approvalRecord struct {
	Add    *session.Approval `json:"add,omitempty"`
	Remove string            `json:"remove,omitempty"`
}

// NewApprovals returns the approvals in j.
func NewApprovals(j Journal) *Approvals {
	a := &Approvals{}
	a.log = rolling{journal: j, name: approvalsStream, state: a}
	return a
}

// List returns a project's approvals, or all of them if project is empty.
func (a *Approvals) List(project string) (saved []session.Approval, err error) {
	err = a.log.read(func(bool) { saved = slices.Clone(a.saved) })
	return slices.DeleteFunc(saved, func(s session.Approval) bool {
		return project != "" && s.Project != project
	}), err
}

// Add saves those of the approvals that are new.
func (a *Approvals) Add(approvals []session.Approval) error {
	return a.write(func() ([]approvalRecord, error) { return a.additions(approvals) })
}

func (a *Approvals) additions(approvals []session.Approval) ([]approvalRecord, error) {
	var records []approvalRecord
	for _, add := range approvals {
		exists := slices.ContainsFunc(a.saved, func(s session.Approval) bool {
			return s.Project == add.Project && s.Action == add.Action && s.Resource == add.Resource
		})
		if !exists {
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

func (a *Approvals) write(plan func() ([]approvalRecord, error)) error {
	return a.log.write(func() ([][]byte, error) {
		records, err := plan()
		if err != nil {
			return nil, err
		}
		return marshalEach(records)
	})
}

func (a *Approvals) reset() { a.saved = nil }

func (a *Approvals) apply(record []byte) error {
	var r approvalRecord
	if err := json.Unmarshal(record, &r); err != nil {
		return err
	}
	if r.Add != nil {
		a.saved = append(a.saved, *r.Add)
	} else {
		a.saved = slices.DeleteFunc(a.saved, func(s session.Approval) bool { return s.ID == r.Remove })
	}
	return nil
}

func (a *Approvals) records() ([][]byte, error) {
	records := make([]approvalRecord, len(a.saved))
	for i := range a.saved {
		records[i].Add = &a.saved[i]
	}
	return marshalEach(records)
}
