package managed

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	marksFolder = ".marks"
	staleFolder = ".stale"
	trashFolder = ".trash"
)

// A mark says that a checkout was made whole, and what it can be trusted with.
type mark struct {
	// Copy is random. The copy is current while the chain's last checkpoint has the same.
	Copy string `json:"copy"`
	// Boot names the run of the machine whose page cache may have some of the files.
	Boot string `json:"boot"`
	// Synced is the last entry of the chain that the disk itself is known to hold.
	Synced string `json:"synced,omitempty"`
	// Repository and User name the mirror and the base that the copy leans on.
	Repository string `json:"repository"`
	User       string `json:"user,omitempty"`
}

func (k mark) origin() mirror.Repository { return mirror.Repository{URL: k.Repository, User: k.User} }

// disk is the checkouts' part of the data folder.
type disk struct {
	workspace.Checkouts
	// busy has the paths in the trash that this host is using or removing.
	busy sync.Map
}

// Survey counts the checkouts in a data folder, and returns the folders of the copies that were set aside.
func Survey(dataDir string) (checkouts int, aside []string) {
	d := disk{Checkouts: workspace.Checkouts{DataDir: dataDir}}
	for _, id := range d.idsIn(staleFolder) {
		aside = append(aside, d.path(staleFolder, id))
	}
	return len(d.checkouts()), aside
}

func (d *disk) path(names ...string) string {
	return filepath.Join(d.DataDir, workspace.ManagedFolder, filepath.Join(names...))
}

func (d *disk) makeParent(path string) error { return os.MkdirAll(filepath.Dir(path), 0o700) }

func (d *disk) has(id string) bool {
	info, err := os.Lstat(d.Root(id))
	return err == nil && info.IsDir()
}

// checkouts returns the ids of the workspaces that have a folder.
func (d *disk) checkouts() []string { return d.idsIn(".") }

// idsIn returns the names in a folder that are ids.
func (d *disk) idsIn(folder string) []string {
	return slices.DeleteFunc(namesIn(d.path(folder)), func(name string) bool { return !workspace.IsManagedID(name) })
}

// namesIn returns the names in a folder, or none if it cannot be read.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// readMark returns the zero mark for a checkout that has none.
func (d *disk) readMark(id string) (k mark) {
	text, _ := os.ReadFile(d.path(marksFolder, id))
	if err := json.Unmarshal(text, &k); err != nil {
		return mark{}
	}
	return k
}

func (d *disk) writeMark(id string, k mark) error {
	path := d.path(marksFolder, id)
	if err := d.makeParent(path); err != nil {
		return err
	}
	text, _ := json.Marshal(k) // It holds only strings.
	return atomicfile.Write(path, text, 0o600)
}

func (d *disk) removeMark(id string) error {
	return ignore(os.Remove(d.path(marksFolder, id)), fs.ErrNotExist)
}

// modified returns the time of a file, or the zero time if there is none.
func modified(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// scratch returns a new path in the trash, which the caller gives to removeScratch.
func (d *disk) scratch() string {
	path := d.path(trashFolder, rand.Text())
	d.busy.Store(path, nil)
	return path
}

func (d *disk) removeScratch(path string) error {
	defer d.busy.Delete(path)
	return safefile.RemoveAll(path)
}

// moveToTrash takes a checkout away in one step, so that nobody finds half of it.
func (d *disk) moveToTrash(id string) (scratch string, err error) {
	scratch = d.scratch()
	if err := d.move(d.Root(id), scratch); err != nil {
		d.busy.Delete(scratch)
		return "", err
	}
	return scratch, nil
}

// move renames a folder, if there is one.
func (d *disk) move(from, to string) error {
	if modified(from).IsZero() {
		return nil
	}
	if err := d.makeParent(to); err != nil {
		return err
	}
	err := os.Rename(from, to)
	if errors.Is(err, fs.ErrPermission) { // A folder must be writable to get a new parent.
		err = errors.Join(os.Chmod(from, 0o700), os.Rename(from, to))
	}
	return err
}

// emptyTrash removes what earlier hosts have left there, and what could not be removed before.
func (d *disk) emptyTrash() (err error) {
	for _, name := range namesIn(d.path(trashFolder)) {
		path := d.path(trashFolder, name)
		if _, busy := d.busy.LoadOrStore(path, nil); !busy {
			err = errors.Join(err, d.removeScratch(path))
		}
	}
	return err
}

// setAside moves a checkout to where it stays for a while, beside any earlier one, and returns that path.
func (d *disk) setAside(id string) (string, error) {
	path := d.path(staleFolder, id, time.Now().UTC().Format("20060102T150405.000"))
	return path, d.move(d.Root(id), path)
}

func (d *disk) removeAside(id string) error { return safefile.RemoveAll(d.path(staleFolder, id)) }
