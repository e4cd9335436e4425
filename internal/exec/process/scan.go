package process

import (
	"os"
	"syscall"
)

// maxPasses bounds the listings of one scan. Past it the scan is undecided.
const maxPasses = 32

// An identity names one process for good, where a pid alone may be reused.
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

// signal ignores failure: what counts is whether the process is seen to go.
func (id identity) signal(signals ...syscall.Signal) {
	// The handle is a pidfd where there are any, so it must precede the check.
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

// find returns live members, or reports that there is certainly none.
//
// A listing is not atomic: a member may fork and exit before it is inspected,
// leaving a child that was not listed. So find lists again until it has been
// able to inspect every newcomer.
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
		members, doubt := s.inspect(procs, sessions, ruledOut)
		if len(members) > 0 {
			s.known = make(map[identity]bool, len(members))
			for _, p := range members {
				s.known[p.identity] = true
			}
			return members, false
		}
		// One listing can miss a child when pids wrap around.
		if !doubt && pass > 0 {
			return nil, true
		}
	}
	return nil, false
}

// inspect picks the members out of procs and enters the others in ruledOut:
// as true, or as false if they deserve another look. doubt reports a newcomer
// that could not be identified.
func (s *scanner) inspect(procs []proc, sessions, ruledOut map[int]bool) (members []proc, doubt bool) {
	var others []proc
	for _, p := range procs {
		if p.dead {
			ruledOut[p.pid], doubt = true, true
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
		doubt = doubt || blank && !listed
		ruledOut[p.pid] = !blank
		others = append(others, p)
	}
	return withKin(members, others), doubt
}

// withKin adds those of others whose parent or session leader is a member.
func withKin(members, others []proc) []proc {
	for i := 0; i < len(members); i++ {
		elder, rest := members[i], others[:0]
		for _, p := range others {
			if (p.parent == elder.pid || p.session == elder.pid) && p.start >= elder.start {
				members = append(members, p)
			} else {
				rest = append(rest, p)
			}
		}
		others = rest
	}
	return members
}
