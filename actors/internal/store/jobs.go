package store

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// withJobs is the scope of the sessions that have background jobs.
	withJobs = "b"
	// listedCommandBytes is shared by the commands in one list entry, which has to
	// fit in a commit however they are escaped.
	listedCommandBytes = 32 << 10
)

// listedJobs returns jobs with each command cut to its share of the entry.
func listedJobs(jobs []session.Job) []session.Job {
	listed := slices.Clone(jobs)
	for i, job := range listed {
		if share := listedCommandBytes / len(jobs); len(job.Command) > share {
			listed[i].Command = strings.ToValidUTF8(job.Command[:share], "") + "…"
		}
	}
	return listed
}

// Jobs visits the sessions that have background jobs. It reads their list entries
// and no other, so it needs no session's owner.
func (s *Store) Jobs(visit func(session.Info, []session.Job)) error {
	err := s.journal.List(persistence.ListQuery{Scope: withJobs}, func(_ persistence.Position, data []byte) bool {
		var entry listEntry
		// A damaged entry is skipped here. The list of all sessions shows it.
		if err := json.Unmarshal(data, &entry); err == nil {
			visit(entry.Info, entry.Jobs)
		}
		return true
	})
	return readError("", err)
}
