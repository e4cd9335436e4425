package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

const (
	// MaxApprovals bounds the saved approvals of the built-in admin, and MaxUserApprovals
	// those of each other user.
	MaxApprovals         = 10_000
	MaxUserApprovals     = 1000
	maxAllUsersApprovals = 50 * MaxUserApprovals
	// approvalsStream cannot clash with a session's id, since those begin with "ses".
	approvalsStream = "approvals"
)

// Approvals are the saved approvals of all users and projects: a rolling log in the same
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

// List returns the approvals that apply to a user's sessions in a project, or in any if project is empty.
func (a *Approvals) List(user, project string) ([]session.Approval, error) {
	return a.find(project, func(owner string) bool { return owner == user })
}

// Seen is List for all the users whose approvals the caller sees.
func (a *Approvals) Seen(caller identity.Caller, project string) ([]session.Approval, error) {
	return a.find(project, caller.Sees)
}

func (a *Approvals) find(project string, wanted func(owner string) bool) (found []session.Approval, err error) {
	err = a.log.read(func(bool) {
		found = nil
		for _, s := range a.saved {
			if wanted(s.User) && (project == "" || s.Project == project) {
				found = append(found, s)
			}
		}
	})
	return found, err
}

// Add saves those of the approvals that are new. All must be of one user.
func (a *Approvals) Add(approvals []session.Approval) error {
	return a.write(func() ([]approvalRecord, error) { return a.additions(approvals) })
}

func (a *Approvals) additions(approvals []session.Approval) ([]approvalRecord, error) {
	var records []approvalRecord
	for _, add := range approvals {
		exists := slices.ContainsFunc(a.saved, func(s session.Approval) bool {
			return s.User == add.User && s.Project == add.Project && s.Action == add.Action && s.Resource == add.Resource
		})
		if !exists {
			records = append(records, approvalRecord{Add: &add})
		}
	}
	if len(records) == 0 {
		return nil, nil
	}
	return records, a.checkRoom(approvals[0].User, len(records))
}

// checkRoom counts the built-in admin's approvals apart from those of the other users, who cannot use them up.
func (a *Approvals) checkRoom(user string, added int) error {
	var own, ofUsers int
	for _, s := range a.saved {
		if s.User == user {
			own++
		}
		if s.User != "" {
			ofUsers++
		}
	}
	switch {
	case user == "" && own+added > MaxApprovals:
		return fmt.Errorf("%w: the host has %d saved approvals; remove some", session.ErrLimit, own)
	case user != "" && own+added > MaxUserApprovals:
		return fmt.Errorf("%w: %s has %d saved approvals; remove some", session.ErrLimit, user, own)
	case user != "" && ofUsers+added > maxAllUsersApprovals:
		return fmt.Errorf("%w: the host's users have %d saved approvals together; remove some", session.ErrLimit, ofUsers)
	}
	return nil
}

// Remove deletes an approval, if it exists and the caller sees it.
func (a *Approvals) Remove(caller identity.Caller, id string) error {
	return a.remove(func(s session.Approval) bool { return s.ID == id && caller.Sees(s.User) })
}

// EraseUser deletes all of a user's approvals. It can be repeated.
func (a *Approvals) EraseUser(_ context.Context, id string) error {
	return a.remove(func(s session.Approval) bool { return identity.UserOf(s.User) == id })
}

func (a *Approvals) remove(unwanted func(session.Approval) bool) error {
	return a.write(func() (records []approvalRecord, err error) {
		for _, s := range a.saved {
			if unwanted(s) {
				records = append(records, approvalRecord{Remove: s.ID})
			}
		}
		return records, nil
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
