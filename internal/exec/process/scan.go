package process

import (
	"os"
	"syscall"
)

// maxPasses is how often one scan lists the process table before it gives up without an answer.
const maxPasses = 32

// An identity names exactly one process. A pid alone does not, since pids are reused.
type identity struct {
	pid   int
	start uint64
}

// A proc is a row of the process table.
type proc struct {
	identity
	parent, group, session int
	dead                   bool // a zombie, or gone since it was listed
}

// current returns the process's row, if its pid still names it.
func (id identity) current() (proc, bool) {
	p, ok := lookup(id.pid)
	return p, ok && p.start == id.start
}

func (id identity) running() bool {
	p, ok := id.current()
	return ok && !p.dead
}

// signal sends the signals to the process. It ignores errors, because callers check
// afterwards whether the process has ended.
func (id identity) signal(signals ...syscall.Signal) {
	// On Linux the handle is a pidfd, which stays bound to one process. Taking it before
	// the identity check means that a reused pid is never signalled.
	handle, err := os.FindProcess(id.pid)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // It only closes a descriptor.
	if _, ok := id.current(); ok {
		for _, s := range signals {
			_ = handle.Signal(s)
		}
	}
}

// A scanner finds the members of trees in the process table.
type scanner struct {
	table *table
	match matcher
	since uint64 // no member started before this

	// known holds the last members found. They stay members when they lose
	// their parent, or their label as they exit.
	known map[identity]bool
}

// find returns the live members, or reports gone if there is certainly none.
//
// A listing is not atomic: a member may fork and exit before it is inspected,
// leaving a child that was not listed. So find lists again until it has been
// able to inspect every new process.
func (s *scanner) find(roots []identity) (members []proc, gone bool) {
	sessions := make(map[int]bool, len(roots))
	for _, root := range roots {
		if p, ok := lookup(root.pid); !ok || p.start == root.start {
			sessions[root.pid] = true
		}
	}
	ruledOut := map[int]bool{os.Getpid(): true}
	for pass := range maxPasses {
		procs, err := s.table.list(s.since, ruledOut)
		if err != nil {
			return nil, false
		}
		members, uncertain := s.inspect(procs, sessions, ruledOut)
		if len(members) > 0 {
			s.known = make(map[identity]bool, len(members))
			for _, p := range members {
				s.known[p.identity] = true
			}
			return members, false
		}
		// One listing can miss a child when pids wrap around.
		if !uncertain && pass > 0 {
			return nil, true
		}
	}
	return nil, false
}

// inspect returns the members among procs. It records each other process in ruledOut:
// true if it is certainly no member, false if the next pass must look at it again.
// uncertain reports that a newly listed process could not be identified.
func (s *scanner) inspect(procs []proc, sessions, ruledOut map[int]bool) (members []proc, uncertain bool) {
	var others []proc
	for _, p := range procs {
		if p.dead {
			ruledOut[p.pid] = true
			uncertain = true
			continue
		}
		if s.known[p.identity] || sessions[p.session] {
			members = append(members, p)
			continue
		}
		labels, blank := readLabels(p.pid)
		if s.match.anyIn(labels) {
			members = append(members, p)
			continue
		}
		_, listed := ruledOut[p.pid]
		if blank && !listed {
			uncertain = true
		}
		ruledOut[p.pid] = !blank
		others = append(others, p)
	}
	return withRelatives(members, others), uncertain
}

// withRelatives adds those of others whose parent or session leader is a member.
func withRelatives(members, others []proc) []proc {
	for i := 0; i < len(members); i++ {
		member := members[i]
		rest := others[:0]
		for _, p := range others {
			related := p.parent == member.pid || p.session == member.pid
			if related && p.start >= member.start {
				members = append(members, p)
			} else {
				rest = append(rest, p)
			}
		}
		others = rest
	}
	return members
}
