package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"
)

// The contents of Options.Dir.
const (
	lockFile    = "lock"
	receiptFile = "receipt.json"
	// Each set-aside copy is a directory in damagedDir, with a reachedFile that
	// gives the last message of each of its streams.
	damagedDir  = "damaged"
	reachedFile = "reached.json"

	serverDir  = server.JetStreamStoreDir
	streamsDir = serverDir + "/" + server.DEFAULT_GLOBAL_ACCOUNT + "/streams"
	groupsDir  = serverDir + "/" + server.DEFAULT_SYSTEM_ACCOUNT + "/_js_"
)

// receiptInterval bounds the writes whose loss could pass for a torn last write.
const receiptInterval = time.Second

// A receipt says what a replica is known to have held. Without it, a file that
// was cut short would look like one that a crash interrupted.
type receipt struct {
	Node, Peers string
	// Committed is, by Raft group, an index that was committed and on this disk.
	Committed map[string]uint64
	// Sizes has every block's size, by path, if the server stopped in good order.
	Sizes map[string]int `json:",omitempty"`
}

// A replica is a voter's directory.
type replica struct {
	dir     string
	lock    *os.File
	receipt receipt
	// owed is, by stream, the set-aside copy that reaches furthest.
	owed map[string]debt
}

type debt struct {
	seq uint64
	dir string
}

// openReplica locks the directory and sets aside what is damaged. The server
// would otherwise cut a file off at the damage, and then vote and lead as though
// it had never held the rest.
func openReplica(o Options, logger *zap.Logger) (*replica, error) {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("open the replica: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(o.Dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the replica: %w", err)
	}
	r := &replica{dir: o.Dir, lock: lock}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		err = fmt.Errorf("another node is using it: %w", err)
	} else {
		err = r.load(o, logger)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the replica in %s: %w", o.Dir, err), lock.Close())
	}
	return r, nil
}

func (r *replica) load(o Options, logger *zap.Logger) error {
	// The receipt only sharpens the checks, so they go on without one.
	if readJSON(filepath.Join(r.dir, receiptFile), &r.receipt) != nil {
		r.receipt = receipt{}
	}
	if _, err := os.Stat(filepath.Join(r.dir, serverDir)); errors.Is(err, fs.ErrNotExist) {
		r.receipt = receipt{}
	}
	// Under a new name the server would find its streams unclaimed, and delete them.
	if was := r.receipt; len(was.Committed) > 0 && (was.Node != o.Addr || was.Peers != o.clusterName()) {
		return fmt.Errorf("it belongs to a different address or peer list: to %s of %q, and this node is %s of %q", was.Node, was.Peers, o.Addr, o.clusterName())
	}
	found, err := inspect(r.dir, r.receipt)
	if err != nil {
		return err
	}
	if len(found.faults) > 0 {
		aside, err := r.setAside(found)
		if err != nil {
			return fmt.Errorf("set aside what is damaged (%w): %w", errors.Join(found.faults...), err)
		}
		logger.Error("the replica is damaged; it is set aside and will refill from the other voters. Remove the copy once this node is no longer behind",
			zap.String("copy", aside), zap.Error(errors.Join(found.faults...)))
	}
	r.owed = readDebts(r.dir)
	r.receipt = receipt{Node: o.Addr, Peers: o.clusterName(), Committed: r.receipt.Committed}
	return writeJSON(filepath.Join(r.dir, receiptFile), r.receipt)
}

// setAside moves the damaged parts out of the server's sight. Nothing ever deletes
// them, since the other replicas may be damaged too.
func (r *replica) setAside(found findings) (aside string, err error) {
	parent := filepath.Join(r.dir, damagedDir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	if aside, err = os.MkdirTemp(parent, time.Now().UTC().Format("2006-01-02-")); err != nil {
		return "", err
	}
	if err := writeJSON(filepath.Join(aside, reachedFile), found.reached); err != nil {
		return "", err
	}
	for _, part := range found.parts {
		from, to := filepath.Join(r.dir, part), filepath.Join(aside, part)
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return "", err
		}
		if err := rename(from, to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		maps.DeleteFunc(r.receipt.Committed, func(group string, _ uint64) bool {
			return part == serverDir || part == filepath.Join(groupsDir, group)
		})
	}
	return aside, nil
}

func readDebts(dir string) map[string]debt {
	owed := map[string]debt{}
	copies, _ := os.ReadDir(filepath.Join(dir, damagedDir))
	for _, c := range copies {
		aside := filepath.Join(dir, damagedDir, c.Name())
		var reached map[string]uint64
		_ = readJSON(filepath.Join(aside, reachedFile), &reached)
		for stream, seq := range reached {
			if seq > owed[stream].seq {
				owed[stream] = debt{seq, aside}
			}
		}
	}
	return owed
}

// checkNothingLost fails if a set-aside copy reaches beyond last, the end of the
// stream in the cluster. Then it was the last good copy of something.
func (r *replica) checkNothingLost(stream string, last uint64) error {
	if d := r.owed[stream]; last < d.seq {
		return fmt.Errorf("%w: %s ends at message %d, but the damaged copy in %s reaches %d. Restore a backup, or move that copy away to accept the loss",
			errRewound, stream, last, d.dir, d.seq)
	}
	return nil
}

// keepReceipt renews the receipt until the broker closes.
func (b *Broker) keepReceipt() {
	for {
		select {
		case <-time.After(receiptInterval):
		case <-b.life.Done():
			return
		}
		r := b.voter.replica
		if now := r.committed(b.voter.groups()); !maps.Equal(now, r.receipt.Committed) {
			r.receipt.Committed = now
			b.warn("cannot write the replica's receipt", writeJSON(filepath.Join(r.dir, receiptFile), r.receipt))
		}
	}
}

// committed keeps the old figure for a group that is on disk but not running.
func (r *replica) committed(groups map[string]server.RaftzGroup) map[string]uint64 {
	now := map[string]uint64{}
	for name, index := range r.receipt.Committed {
		if _, running := groups[name]; !running {
			if _, err := os.Stat(filepath.Join(r.dir, groupsDir, name)); err == nil {
				now[name] = index
			}
		}
	}
	for name, g := range groups {
		if index := min(g.Committed, g.PIndex); index > 0 {
			now[name] = index
		}
	}
	return now
}

// seal writes the receipt of a server that has stopped.
func (r *replica) seal(groups map[string]server.RaftzGroup) error {
	r.receipt.Committed, r.receipt.Sizes = r.committed(groups), map[string]int{}
	err := fs.WalkDir(os.DirFS(r.dir), serverDir, func(path string, d fs.DirEntry, err error) error {
		if _, isBlock := blockIndex(path); err != nil || !isBlock {
			return err
		}
		info, err := d.Info()
		if err == nil {
			r.receipt.Sizes[path] = int(info.Size())
		}
		return err
	})
	if err == nil {
		err = writeJSON(filepath.Join(r.dir, receiptFile), r.receipt)
	}
	if err != nil {
		return fmt.Errorf("write the replica's receipt: %w", err)
	}
	return nil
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
	f, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(v), f.Sync(), f.Close()); err != nil {
		return err
	}
	return rename(f.Name(), path)
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(from))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
