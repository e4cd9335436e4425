package confine

import (
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/workspace"
)

// maxPlaceholders bounds the folders that are held open. Any more are not removed.
const maxPlaceholders = 256

// placeholders are empty config folders, made so that a mount can freeze them. It is not
// enough to ignore a new config or plugin there, as a later host would load it.
//
// Removing such a folder drops the mounts of other hosts too. So each host that needs it holds
// a shared lock on it, and the last one removes it. The sticky bit tells it from a person's folder.
type placeholders struct {
	mu   sync.Mutex
	held map[string]*os.File
}

// hold makes the folder at path if it is missing.
func (p *placeholders) hold(path string) {
	folder := lockPlaceholder(path)
	if !exists(path) { // Its last holder has just removed it.
		folder.Close()
		folder = lockPlaceholder(path)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[path].Close() // A nil file's methods do nothing.
	delete(p.held, path)
	if folder == nil || len(p.held) == maxPlaceholders {
		folder.Close()
		return
	}
	p.held[path] = folder
}

// lockPlaceholder returns nil if something else is at path, or nothing can be made there.
// A command cannot make anything there either.
func lockPlaceholder(path string) *os.File {
	_ = os.Mkdir(path, fs.ModeSticky|0o777)
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	if info, err := folder.Stat(); err != nil || info.Mode()&fs.ModeSticky == 0 {
		folder.Close()
		return nil
	}
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB) // Where locks fail, nobody removes it.
	return folder
}

// Close lets go of the folders that were made. If no command runs any more,
// it removes those that are still empty.
func (r *Resolver) Close(commandsRun bool) {
	p := &r.placeholders
	p.mu.Lock()
	defer p.mu.Unlock()
	for path, folder := range p.held {
		// It stays if a person has put something in it, or if its mount hangs.
		_, _ = workspace.Lookup(path, func() (none struct{}, _ error) {
			defer folder.Close()
			err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
			if err != nil || commandsRun {
				return none, err
			}
			return none, unix.Rmdir(path)
		})
	}
	clear(p.held)
}
