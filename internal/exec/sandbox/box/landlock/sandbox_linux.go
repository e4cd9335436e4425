package landlock

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/mounts"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// These are the first versions of Landlock's ABI with each feature.
const (
	// abiLeast is that of Linux 5.19. Before it no file can move to another folder, and
	// a signal can make a call that the box has made happen again.
	abiLeast    = 2
	abiTruncate = 3
	abiTCP      = 4
	abiUnix     = 9
)

const (
	// maxDomains limits the domains that still have a command. Beyond it, the newest is not renewed.
	maxDomains = 64
	// collectEvery is how many calls lie between two garbage collections.
	collectEvery = 2048
	// threads is how many calls are worked on at once, besides those that wait in the kernel.
	threads = 8
)

// ABI returns the version of the kernel's Landlock.
func ABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch errno {
	case 0:
		return int(abi), nil
	case unix.EOPNOTSUPP:
		return 0, errors.New("it is switched off; add it to the kernel's parameter lsm=")
	}
	return 0, fmt.Errorf("the kernel lacks it, or a seccomp filter refuses it: %w", errno)
}

// A Sandbox starts commands under one policy, and answers their calls.
type Sandbox struct {
	policy  policy.Policy
	abi     int
	mounts  *mounts.Watch
	layout  layout    // for the present mounts, unless stale
	stale   bool      // the last update of the layout has failed
	network *network  // nil at the level host
	domains []*domain // the last one starts commands
	calls   atomic.Uint64
}

// A domain is one set of Landlock's grants, with the thread that starts commands in it.
// A command can trace, and list the files of, only those in its own.
type domain struct {
	*Sandbox
	layout       layout
	grants       *grants
	capabilities uint64 // the most that a command can have
	thread       rights.Thread
}

// New makes the calling process the box of p, and uses no more of Landlock than abi has.
// The process must reap its commands' orphans, and may collect garbage only between launches.
func New(p policy.Policy, abi int) (*Sandbox, error) {
	if abi < abiLeast {
		return nil, fmt.Errorf("the kernel has its ABI %d, and the sandbox needs %d (Linux 5.19)", abi, abiLeast)
	}
	// The thread that forks is in the commands' domain, and shares its memory with the others.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	// Descent marks a process as ours, and Yama lets only an ancestor read its memory.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	if err := checkMemoryAccess(); err != nil {
		return nil, err
	}
	runtime.GOMAXPROCS(threads)
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(math.MaxInt64)
	watch, err := mounts.NewWatch()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{policy: p, abi: abi, mounts: watch}
	if p.Level == policy.Workspace {
		s.network = &network{listeners: map[uint64]bool{}}
	}
	if err := s.updateLayout(); err != nil {
		return nil, err
	}
	return s, s.renew(nil)
}

// updateLayout brings the layout up to date with the mounts.
func (s *Sandbox) updateLayout() error {
	p, err := widen(s.policy)
	s.stale = err != nil
	if err == nil {
		s.layout = newLayout(p)
	}
	return err
}

// Launch calls fork on a confined thread, for a command that is to run in dir. fork gets the
// environment to use in place of env. Launch must not be called from two goroutines at once.
func (s *Sandbox) Launch(dir string, env []string, fork func(env []string)) error {
	current := s.domains[len(s.domains)-1]
	env = current.withTemp(env)
	current.grants.note(dir)
	s.domains = slices.DeleteFunc(s.domains, func(d *domain) bool { return d != current && d.retire() })
	if s.mounts.Changed() || s.stale {
		if err := s.updateLayout(); err != nil {
			return err
		}
	}
	if !maps.Equal(s.layout.floors, current.layout.floors) || len(s.domains) < maxDomains && current.grants.outdated() {
		if err := s.renew(current.grants.used()); err != nil {
			return err
		}
	}
	s.domains[len(s.domains)-1].thread.Run(func() { fork(env) })
	return nil
}

// count counts a call, and now and then collects garbage while no fork is under way. A collection
// during a fork would deadlock: it waits for the forking thread, whose child waits for our answer.
func (s *Sandbox) count() {
	if s.calls.Add(1)%collectEvery != 0 {
		return
	}
	go func() {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		runtime.GC()
	}()
}

// withTemp moves TMPDIR one folder down if a hidden path lies beneath it. Builds run the
// programs that they make there, and nothing new in such a folder can be run at once.
func (d *domain) withTemp(env []string) []string {
	isTemp := func(variable string) bool { return strings.HasPrefix(variable, "TMPDIR=") }
	var temp string
	if i := slices.IndexFunc(env, isTemp); i >= 0 {
		temp = strings.TrimPrefix(env[i], "TMPDIR=")
	}
	temp = strings.TrimSuffix(cmp.Or(temp, "/tmp"), "/")
	if !d.layout.hasGap(temp, readable) || d.layout.allowed(temp) < writable {
		return env
	}
	temp += "/troupe-tmp-" + strconv.Itoa(os.Geteuid())
	_ = unix.Mkdir(temp, 0o700) // It may be there already, and somebody else's.
	var st unix.Stat_t
	if unix.Lstat(temp, &st) != nil || st.Mode != unix.S_IFDIR|0o700 || int(st.Uid) != os.Geteuid() {
		return env
	}
	d.grants.note(temp)
	return append(slices.DeleteFunc(slices.Clone(env), isTemp), "TMPDIR="+temp)
}

// renew makes a domain from the files that there are now.
func (s *Sandbox) renew(used []string) error {
	ruleset, err := s.newRuleset()
	if err != nil {
		return err
	}
	defer unix.Close(ruleset.fd)
	d := &domain{Sandbox: s, layout: s.layout}
	if d.grants, err = s.layout.grant(ruleset, used); err != nil {
		return err
	}
	d.thread = rights.NewThread()
	var fd int
	d.thread.Run(func() { fd, err = d.enter(ruleset) })
	if err != nil {
		d.thread.Close()
		return err
	}
	listen(fd, d)
	s.domains = append(s.domains, d)
	return nil
}

// enter confines the calling thread, and returns the descriptor on which its calls arrive.
func (d *domain) enter(r ruleset) (int, error) {
	drop := rights.Drop
	if d.policy.Level == policy.Host {
		drop = rights.Limit
	}
	if err := drop(); err != nil {
		return -1, err
	}
	_, sets, err := capabilities()
	if err != nil {
		return -1, err
	}
	d.capabilities = uint64(sets[1].Permitted)<<32 | uint64(sets[0].Permitted)
	if err := r.enforce(); err != nil {
		return -1, err
	}
	fd, err := d.filter().Listen()
	if errors.Is(err, unix.EBUSY) {
		return -1, errors.New("another sandbox around the host has seccomp's only listener")
	}
	return fd, err
}

// retire ends the domain's thread, unless it has a child: that would be reaped as an orphan.
func (d *domain) retire() bool {
	var err error
	d.thread.Run(func() {
		const options = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WNOTHREAD
		err = unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), options, nil)
	})
	if !errors.Is(err, unix.ECHILD) {
		return false
	}
	d.thread.Close()
	return true
}

// checkMemoryAccess fails where the box could not read the arguments of a call.
func checkMemoryAccess() error {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 {
		if scope[0] == '3' || scope[0] == '2' && !rights.Has(unix.CAP_SYS_PTRACE) {
			return errors.New("the sysctl kernel.yama.ptrace_scope keeps the sandbox from reading the calls of its commands")
		}
	}
	sample := new(byte)
	var pinner runtime.Pinner
	pinner.Pin(sample)
	defer pinner.Unpin()
	self := caller{tid: os.Getpid()}
	if _, err := self.read(uint64(uintptr(unsafe.Pointer(sample))), 1); err != nil {
		return fmt.Errorf("the sandbox cannot read the calls of its commands: process_vm_readv: %w", err)
	}
	return nil
}
