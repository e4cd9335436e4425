package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// The contents of Options.Dir.
const (
	lockFile    = "lock"
	receiptFile = "receipt.json"
	// acceptanceFile is made by an operator, to go on without what is lost.
	acceptanceFile = "accept-loss"
	// Each set-aside copy is a directory in damagedDir.
	damagedDir = "damaged"

	serverDir  = server.JetStreamStoreDir
	streamsDir = serverDir + "/" + server.DEFAULT_GLOBAL_ACCOUNT + "/streams"
	groupsDir  = serverDir + "/" + server.DEFAULT_SYSTEM_ACCOUNT + "/_js_"
	// streamIndex is the server's summary of a stream's blocks.
	streamIndex = "msgs/index.db"
)

// maxCopies is how many set-aside copies stay once the other voters are known to
// hold the whole log.
const maxCopies = 3

// A replica is a voter's directory. It is safe for concurrent use.
type replica struct {
	dir  string
	lock *os.File

	mu      sync.Mutex
	receipt receipt
	// unproven holds the Raft groups that may not lead.
	unproven map[string]bool
}

// openReplica locks the directory and prepares it for the server.
func openReplica(o Options, logger *zap.Logger) (*replica, error) {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("open the replica: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(o.Dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the replica: %w", err)
	}
	r := &replica{dir: o.Dir, lock: lock}
	if err := r.lockAndPrepare(o, logger); err != nil {
		return nil, errors.Join(fmt.Errorf("open the replica in %s: %w", o.Dir, err), lock.Close())
	}
	return r, nil
}

func (r *replica) lockAndPrepare(o Options, logger *zap.Logger) error {
	if err := syscall.Flock(int(r.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another node is using it: %w", err)
	}
	if err := r.readReceipt(o); err != nil {
		return err
	}
	return r.prepare(nil, logger)
}

func (r *replica) readReceipt(o Options) error {
	var was receipt
	// Without a receipt there is no quick proof, and the other checks go on.
	if err := readJSON(filepath.Join(r.dir, receiptFile), &was); err != nil {
		was = receipt{}
	}
	if _, err := os.Stat(filepath.Join(r.dir, serverDir)); errors.Is(err, fs.ErrNotExist) {
		was = receipt{Lost: map[string]string{metaGroup: ""}}
	}
	// Under a new name the server would find its streams unclaimed, and delete them.
	if len(was.Committed) > 0 && (was.Node != o.Addr || was.Peers != o.clusterName()) {
		return fmt.Errorf("it belongs to a different address or peer list: to %s of %q, and this node is %s of %q",
			was.Node, was.Peers, o.Addr, o.clusterName())
	}
	r.receipt = receipt{
		Node:      o.Addr,
		Peers:     o.clusterName(),
		Committed: was.Committed,
		Removed:   map[string]uint64{},
		Lost:      map[string]string{},
	}
	maps.Copy(r.receipt.Removed, was.Removed)
	maps.Copy(r.receipt.Lost, was.Lost)
	return nil
}

// prepare runs before each start of the server. It sets aside the groups in toRefill
// and those whose Raft files are damaged, and takes the proof from all others.
func (r *replica) prepare(toRefill map[string]string, logger *zap.Logger) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, err := inspect(r.dir, r.receipt.Committed)
	if err != nil {
		return err
	}
	maps.Copy(found.damaged, toRefill)
	if len(found.damaged) > 0 {
		copyDir, err := r.setAside(found.damaged)
		if err != nil {
			return fmt.Errorf("set aside what is damaged: %w", errors.Join(append(found.faults, err)...))
		}
		logger.Error("the replica is damaged; it is set aside and will refill from the other voters",
			zap.String("copy", copyDir), zap.Error(errors.Join(found.faults...)))
	}
	r.unproven = map[string]bool{}
	_, allLost := r.receipt.Lost[metaGroup]
	for _, group := range found.groups {
		if _, lost := r.receipt.Lost[group]; !lost && !allLost && group != metaGroup {
			r.unproven[group] = true
		}
	}
	if err := r.removeIndexes(); err != nil {
		return err
	}
	return r.save()
}

// removeIndexes makes the server count what its blocks really hold. It would believe
// an index over a block that was cut short, and take the rest for deleted.
func (r *replica) removeIndexes() error {
	indexes, err := fs.Glob(os.DirFS(r.dir), path.Join(streamsDir, "*", streamIndex))
	for _, index := range indexes {
		err = errors.Join(err, os.Remove(filepath.Join(r.dir, index)))
	}
	return err
}

// setAside moves groups and their streams to a new directory in damagedDir.
// A group without a stream takes the whole replica with it.
func (r *replica) setAside(groups map[string]string) (copyDir string, err error) {
	var parts []string
	for group, stream := range groups {
		parts = append(parts, path.Join(streamsDir, stream), path.Join(groupsDir, group))
		r.receipt.Lost[group] = stream
		delete(r.receipt.Removed, stream)
	}
	if slices.Contains(slices.Collect(maps.Values(groups)), "") {
		parts = []string{serverDir}
		r.receipt.Lost = map[string]string{metaGroup: ""}
		clear(r.receipt.Removed)
	}
	// Whatever a crash leaves of the move, the groups must not vote.
	if err := r.save(); err != nil {
		return "", err
	}
	parent := filepath.Join(r.dir, damagedDir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	copyDir, err = os.MkdirTemp(parent, time.Now().UTC().Format("2006-01-02-150405-"))
	if err != nil {
		return "", err
	}
	for _, part := range parts {
		from, to := filepath.Join(r.dir, part), filepath.Join(copyDir, part)
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return "", err
		}
		if err := rename(from, to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		maps.DeleteFunc(r.receipt.Committed, func(group string, _ uint64) bool {
			return part == serverDir || part == path.Join(groupsDir, group)
		})
	}
	return copyDir, nil
}

// pruneCopies removes the oldest set-aside copies. One that stays does no harm.
func (r *replica) pruneCopies() {
	parent := filepath.Join(r.dir, damagedDir)
	copies, _ := os.ReadDir(parent)
	for _, old := range copies[:max(0, len(copies)-maxCopies)] {
		_ = os.RemoveAll(filepath.Join(parent, old.Name()))
	}
}

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// writeJSON replaces a file atomically and durably.
func writeJSON(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, append(data, '\n'), 0o600); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(from))
}
