package landlock

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// maxNoted limits the new entries that are remembered between two commands.
const maxNoted = 1024

// An access is what may be done to a file. Each includes those before it.
type access int

const (
	closed access = iota
	readable
	writable
)

// machine has what the level workspace may open besides its policy's paths.
var machine = map[access][]string{
	writable: {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts/ptmx"},
	readable: {
		"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/vmstat", "/proc/loadavg", "/proc/uptime", "/proc/version",
		"/proc/filesystems", "/proc/sys", "/proc/tty/drivers",
	},
}

// A layout is a policy as Landlock can have it.
type layout struct {
	policy policy.Policy
	// floors has each path of the policy and each folder above one, with the least access
	// of anything beneath it. No more than that can be granted there.
	floors map[string]access
	// guarded has, by their folder, the entries that allow less somewhere than their folder does.
	guarded map[string][]string
}

func newLayout(p policy.Policy) layout {
	l := layout{policy: p, floors: map[string]access{}, guarded: map[string][]string{}}
	for _, named := range slices.Concat(p.Hidden, p.Frozen, p.Read, p.Write, []string{p.Home, p.Temp, "/"}) {
		for above := range descend(named) {
			floor, ok := l.floors[above]
			if !ok {
				floor = l.allowed(above)
			}
			l.floors[above] = min(floor, l.allowed(named))
		}
	}
	for entry, floor := range l.floors {
		if dir := path.Dir(entry); entry != dir && floor < l.allowed(dir) {
			l.guarded[dir] = append(l.guarded[dir], entry)
		}
	}
	return l
}

// join returns the path of an entry of dir, as the policy spells it. A file system that ignores
// case, such as a Mac's folder in a container, has many names for each.
func (l layout) join(dir, name string) (string, error) {
	entry := path.Join(dir, name)
	if _, named := l.floors[entry]; named || len(l.guarded[dir]) == 0 {
		return entry, nil
	}
	var found, st unix.Stat_t
	exists := unix.Lstat(entry, &found) == nil
	for _, guarded := range l.guarded[dir] {
		if !exists && !strings.EqualFold(entry, guarded) {
			continue
		}
		err := unix.Lstat(guarded, &st)
		switch {
		case !exists && err != nil:
			return "", unix.EACCES // Making the one might make the other.
		case exists && err == nil && identify(&st) == identify(&found):
			return guarded, nil
		}
	}
	return entry, nil
}

// spell is join for each name in a path.
func (l layout) spell(file string) (spelled string, err error) {
	spelled = "/"
	for name := range strings.SplitSeq(file, "/") {
		if spelled, err = l.join(spelled, name); err != nil {
			return "", err
		}
	}
	return spelled, nil
}

// descend yields the folders from the root down to a file, and then the file.
func descend(file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(file) {
			if file[i] == '/' && !yield(file[:max(i, 1)]) {
				return
			}
		}
		if len(file) > 1 {
			yield(file)
		}
	}
}

// allowed returns what the policy allows.
func (l layout) allowed(file string) access {
	switch {
	case l.policy.CheckWrite(file) == nil:
		return writable
	case l.policy.CheckRead(file) == nil:
		return readable
	}
	return closed
}

// hasGap reports whether the policy allows a in dir, while Landlock cannot grant it there.
func (l layout) hasGap(dir string, a access) bool {
	floor, ok := l.floors[dir]
	return ok && floor < a && l.allowed(dir) >= a
}

// pinned reports whether a hidden or frozen path leads through file, which therefore must stay where it is.
func (l layout) pinned(file string) bool {
	beneath := func(named string) bool { return policy.Covers(file, named) }
	return slices.ContainsFunc(l.policy.Hidden, beneath) || slices.ContainsFunc(l.policy.Frozen, beneath)
}

// An identity tells files apart. Landlock's grants belong to files, and not to their names.
type identity struct{ device, inode uint64 }

func identify(st *unix.Stat_t) identity { return identity{st.Dev, st.Ino} }

// grants are what Landlock allows one domain. They are safe for concurrent use.
type grants struct {
	layout layout
	byFile map[identity]access
	paths  map[string]bool // where those were when they were granted
	spares spares
	listed map[string]unix.Timespec // when each folder with a gap had last changed, as outdated has seen it

	mu    sync.Mutex
	noted map[string]bool // entries that may have no grant
}

// grant adds to r all that can be granted of the files that there are now. used has the
// entries that commands are known to need, in case their folder cannot be listed.
func (l layout) grant(r ruleset, used []string) (*grants, error) {
	g := &grants{
		layout: l,
		byFile: map[identity]access{},
		paths:  map[string]bool{},
		listed: map[string]unix.Timespec{},
		noted:  map[string]bool{},
	}
	wanted := map[string]access{}
	for _, entry := range used {
		wanted[entry] = l.allowed(entry)
	}
	for dir, floor := range l.floors {
		wanted[dir] = floor
		if allowed := l.allowed(dir); floor < allowed {
			for _, entry := range l.unnamedEntries(dir) {
				wanted[entry] = allowed
			}
		}
		if l.hasGap(dir, readable) {
			g.listed[dir] = unix.Timespec{}
		}
	}
	if l.policy.Level == policy.Workspace {
		for a, files := range machine {
			for _, file := range files {
				wanted[file] = max(a, wanted[file])
			}
		}
	}
	// At the level workspace, a shared spare would open one group's folder to the others.
	if l.policy.Level == policy.Host && l.policy.Spare != "" {
		g.spares.paths = stock(l.policy.Spare)
		g.spares.granted = len(g.spares.paths)
		for _, spare := range g.spares.paths {
			wanted[spare] = writable
		}
	}
	for file, a := range wanted {
		if a == closed {
			continue
		}
		id, err := r.add(file, a)
		if err != nil {
			return nil, err
		}
		g.byFile[id] = max(a, g.byFile[id])
		g.paths[file] = true
	}
	return g, nil
}

// unnamedEntries lists what is in dir, but for the paths that have a floor of their own.
func (l layout) unnamedEntries(dir string) (entries []string) {
	for _, name := range namesIn(dir) {
		entry, err := l.join(dir, name)
		if _, named := l.floors[entry]; err == nil && !named {
			entries = append(entries, entry)
		}
	}
	return entries
}

// cover reports whether Landlock itself allows a on file.
func (g *grants) cover(file string, a access) bool {
	for above := range descend(file) {
		if floor, named := g.layout.floors[above]; named && floor < a {
			continue
		}
		// An entry of a gap may be a spare, or have been renamed.
		likely := g.paths[above] || g.layout.hasGap(path.Dir(above), a)
		var st unix.Stat_t
		if likely && unix.Lstat(above, &st) == nil && g.byFile[identify(&st)] >= a {
			return true
		}
	}
	return false
}

// note remembers that a command uses file, in case that is beneath an entry without a grant.
func (g *grants) note(file string) {
	for above := range descend(file) {
		if g.layout.allowed(above) == closed || g.layout.hasGap(above, readable) {
			continue
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.noted) < maxNoted {
			g.noted[above] = true
		}
		return
	}
}

func (g *grants) used() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.noted))
}

// outdated reports whether a new domain would let commands do more. The box can open a
// file for a command, but it cannot run a program for it. It must not be called concurrently.
func (g *grants) outdated() bool {
	for dir, seen := range g.listed {
		var st unix.Stat_t
		// In a folder that all users share, only what commands have used counts.
		if unix.Lstat(dir, &st) != nil || st.Mtim == seen || st.Mode&unix.S_ISVTX != 0 {
			continue
		}
		g.listed[dir] = st.Mtim
		for _, entry := range g.layout.unnamedEntries(dir) {
			if !g.cover(entry, readable) {
				g.note(entry)
			}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.noted) == maxNoted || g.spares.runningOut() {
		return true
	}
	for entry := range g.noted {
		var st unix.Stat_t
		switch {
		case unix.Lstat(entry, &st) != nil, st.Mode&unix.S_IFMT == unix.S_IFLNK, g.cover(entry, readable):
			delete(g.noted, entry)
		case st.Mode&0o111 != 0: // a folder, a program or a socket
			return true
		}
	}
	return false
}
