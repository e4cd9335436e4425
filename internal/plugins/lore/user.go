package lore

import (
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
)

// A gateway recalls what it has learnt in one project in all the others, and knows no users.
// So each user gets a gateway of their own, which the plugin starts with a data folder of its own.

var errNotShared = errors.New("a gateway would mix its users' memories, so each user needs their own")

func (l *lore) finderFor(user string) *finder {
	if user == "" {
		return l.finder
	}
	// It has none of the usual ports, where the search for the admin's gateway would find it.
	f := newFinder(l.getenv, l.finder.timeouts, nil)
	f.user = user
	f.searchErr = errNotShared
	first, _ := l.finders.LoadOrStore(user, f)
	return first.(*finder)
}

// dataHome returns the XDG_DATA_HOME of the finder's gateway.
func (f *finder) dataHome() string {
	home := f.getenv("XDG_DATA_HOME")
	if home == "" {
		home = filepath.Join("/", f.getenv("HOME"), ".local", "share")
	}
	if f.user == "" {
		return home
	}
	// In hexadecimal, two ids differ also where the file system ignores case.
	return filepath.Join(home, "lore", "troupe-users", hex.EncodeToString([]byte(f.user)))
}

// userEnviron returns what keeps a user's gateway apart, whatever the host's environment says.
func (f *finder) userEnviron() []string {
	if f.user == "" {
		return nil
	}
	return []string{
		"XDG_DATA_HOME=" + f.dataHome(),
		"LORE_DB_PATH=" + filepath.Join(f.dataFolder(), "lore.db"),
		"LORE_REMOTE_URL=",
		"LORE_GATEWAY_URL=",
		// It runs outside the sandbox, so it must neither obey nor write the project's files.
		"LORE_HOSTED_MODE=1",
	}
}

// EraseUser deletes a user's memories on this machine. It leaves those of the password's holder alone.
func EraseUser(user string) error {
	if user == "" {
		return nil
	}
	return os.RemoveAll((&finder{getenv: os.Getenv, user: user}).dataHome())
}
