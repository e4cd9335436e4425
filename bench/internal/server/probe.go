package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

const (
	// probeFD is the child's end of a socket pair: the first of its ExtraFiles.
	probeFD      = 3
	probeTimeout = time.Minute
)

// Probe asks a child Troupe for what cannot be seen from outside.
type Probe struct {
	conn    *os.File
	replies *json.Decoder
}

type probeRequest struct {
	// StartCPU begins a CPU profile in that file. Heap ends it, and writes a heap profile.
	StartCPU, Heap string
}

type probeReply struct {
	Syncs int64
	Error string
}

func newProbe() (p *Probe, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make the probe's socket: %w", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // Deadlines need it. If it fails, SetDeadline reports that.
	conn := os.NewFile(uintptr(fds[0]), "probe")
	return &Probe{conn, json.NewDecoder(conn)}, os.NewFile(uintptr(fds[1]), "probe"), nil
}

// Syncs counts the journal's syncs since the server started.
func (p *Probe) Syncs() (int64, error) { return p.ask(probeRequest{}) }

// Profile records the server's CPU in prefix.cpu.pprof until stop is called,
// which also writes prefix.heap.pprof.
func (p *Probe) Profile(prefix string) (stop func() error, err error) {
	_, err = p.ask(probeRequest{StartCPU: prefix + ".cpu.pprof"})
	return func() error {
		_, err := p.ask(probeRequest{Heap: prefix + ".heap.pprof"})
		return err
	}, err
}

func (p *Probe) ask(req probeRequest) (syncs int64, err error) {
	if err := p.conn.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return 0, fmt.Errorf("ask the server's probe: %w", err)
	}
	if err := json.NewEncoder(p.conn).Encode(req); err != nil {
		return 0, fmt.Errorf("ask the server's probe: %w", err)
	}
	var reply probeReply
	if err := p.replies.Decode(&reply); err != nil {
		return 0, fmt.Errorf("read the answer of the server's probe: %w", err)
	}
	if reply.Error != "" {
		return 0, errors.New(reply.Error)
	}
	return reply.Syncs, nil
}

func (p *Probe) close() {
	if p != nil {
		_ = p.conn.Close()
	}
}

// Instrument is the child's side of a Probe. It reports the syncs of disk.
// The process exits when its parent has gone.
func Instrument(disk *Disk) error {
	if _, err := syscall.GetsockoptInt(probeFD, syscall.SOL_SOCKET, syscall.SO_TYPE); err != nil {
		return errors.New("only a benchmark starts this command; use troupe serve")
	}
	syscall.CloseOnExec(probeFD)
	go func() {
		answerProbe(os.NewFile(probeFD, "probe"), &disk.Syncs)
		os.Exit(1)
	}()
	return nil
}

// Disk counts the syncs of a file system, and slows them.
type Disk struct {
	// SyncDelay is added to each sync. Set it before the first.
	SyncDelay time.Duration
	Syncs     atomic.Int64
}

// Wrap returns fsys with its syncs counted and slowed.
func (d *Disk) Wrap(fsys vfs.FS) vfs.FS {
	return errorfs.Wrap(fsys, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			d.Syncs.Add(1)
			time.Sleep(d.SyncDelay)
		}
		return nil
	}))
}

func answerProbe(conn *os.File, syncs *atomic.Int64) {
	var cpu *os.File
	requests := json.NewDecoder(conn)
	for {
		var req probeRequest
		if err := requests.Decode(&req); err != nil {
			return
		}
		var err error
		switch {
		case req.StartCPU != "":
			cpu, err = os.Create(req.StartCPU)
			if err == nil {
				err = pprof.StartCPUProfile(cpu)
			}
		case req.Heap != "":
			pprof.StopCPUProfile()
			err = errors.Join(cpu.Close(), writeHeap(req.Heap))
		}
		reply := probeReply{Syncs: syncs.Load()}
		if err != nil {
			reply.Error = "write a profile: " + err.Error()
		}
		if err := json.NewEncoder(conn).Encode(reply); err != nil {
			return
		}
	}
}

func writeHeap(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // The profile is as of the last collection.
	return errors.Join(pprof.WriteHeapProfile(f), f.Close())
}
