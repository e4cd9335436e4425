package store

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

// AllSessions is the scope of the list that holds every session.
const AllSessions = ""

// UnsyncedTitles is the scope of the sessions whose titles have yet to be sent to a relay.
// That is the built-in admin's, so no other user's session is among them.
const UnsyncedTitles = "u"

// HeldSessions is the scope of those that are unknown or quarantined.
const HeldSessions = "h"

// InDirectory returns the scope of a directory's sessions.
func InDirectory(dir string) string { return "d" + dir }

// InProject returns the scope of a project's sessions.
func InProject(project string) string { return "j" + project }

// ChildrenOf returns the scope of a session's children.
func ChildrenOf(parent string) string { return "p" + parent }

// listEntry is what the lists hold of a session.
type listEntry struct {
	session.Info
	Jobs []session.Job `json:"jobs,omitempty"`
	listedUsage
}

func listingOf(info session.Info, state *lifecycle.State) (*persistence.Listing, error) {
	scopes := []string{AllSessions, InDirectory(info.Directory), InProject(info.Project)}
	if info.User != "" {
		scopes = append(scopes, OfUser(info.User))
	}
	if info.Parent != "" {
		scopes = append(scopes, ChildrenOf(info.Parent))
	}
	if info.Remote.Unsynced != 0 && info.User == "" {
		scopes = append(scopes, UnsyncedTitles)
	}
	if state.Hold != nil {
		scopes = append(scopes, HeldSessions)
	}
	if len(state.Jobs) > 0 {
		scopes = append(scopes, withJobs)
	}
	data, err := codec.Marshal(listEntry{info, listedJobs(state.Jobs), listedUsageOf(state)})
	return &persistence.Listing{Time: int64(info.Updated), Scopes: scopes, Data: data}, err
}

// List visits sessions in the order of their last update, until visit returns false.
func (s *Store) List(q persistence.ListQuery, visit func(session.Info) bool) error {
	return s.Search(context.Background(), q, Match{}, visit)
}

// Match selects the entries of a list. Fields that are left zero match everything.
type Match struct {
	// Title is text that the title holds, in any case.
	Title              string
	Directory, Project string
	User               *string
}

// holds needs the title in lower case.
func (m Match) holds(entry []byte) bool {
	field := func(name string) string { return gjson.GetBytes(entry, name).Str }
	return (m.User == nil || *m.User == field("user")) &&
		(m.Directory == "" || m.Directory == field("directory")) &&
		(m.Project == "" || m.Project == field("project")) &&
		(m.Title == "" || strings.Contains(strings.ToLower(field("title")), m.Title))
}

// Search is List for the sessions that match, until ctx ends. It decodes no other entry,
// since decoding is most of the cost.
func (s *Store) Search(ctx context.Context, q persistence.ListQuery, m Match, visit func(session.Info) bool) error {
	m.Title = strings.ToLower(m.Title)
	err := s.journal.List(q, func(at persistence.Position, data []byte) bool {
		if !m.holds(data) {
			return ctx.Err() == nil
		}
		var info session.Info
		if err := json.Unmarshal(data, &info); err != nil { // One damaged entry must not fail the whole list.
			info = session.Info{ID: at.Stream, Setup: session.Setup{Title: "Damaged: run troupe verify"}}
		}
		// If the session has moved since the walk began, a cursor made from it
		// must still name the place where the walk found it.
		info.Updated = session.Millis(at.Time)
		return visit(info)
	})
	return readError("", err)
}
