package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// draftSuffix marks a file that is not in place yet.
const draftSuffix = ".new"

// DefaultDataDir returns the data folder of a user who names none.
func DefaultDataDir(getenv func(string) string) (string, error) {
	if dir := getenv("TROUPE_DATA"); dir != "" {
		return dir, nil
	}
	// The XDG specification says to ignore a relative path.
	if dir := getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "troupe"), nil
	}
	if home := getenv("HOME"); home != "" {
		return filepath.Join(home, ".local", "share", "troupe"), nil
	}
	return "", errors.New("HOME is not set, so there is no default data folder: give --data or set TROUPE_DATA")
}

// EnvPassword returns the password in the environment, or "" if there is none.
func EnvPassword(getenv func(string) string) string {
	return cmp.Or(getenv("TROUPE_PASSWORD"), getenv("OPENCODE_PASSWORD"))
}

// PasswordFile returns the path of the password that is kept in a data folder.
func PasswordFile(dataDir string) string { return filepath.Join(dataDir, "password") }

// KeptPassword returns the password in a data folder, or "" if there is none.
func KeptPassword(dataDir string) (string, error) {
	text, err := os.ReadFile(PasswordFile(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}

// keepPassword returns the folder's password, and generates it the first time.
func keepPassword(dataDir string) (string, error) {
	password, err := KeptPassword(dataDir)
	if password != "" || err != nil {
		return password, err
	}
	password = rand.Text()
	file, err := replace(PasswordFile(dataDir), []byte(password+"\n"))
	if err != nil {
		return "", fmt.Errorf("keep the password: %w", err)
	}
	return password, file.Close()
}

// replace gives path new content and the mode 0600, whole or not at all. It
// returns the file still open.
func replace(path string, content []byte) (*os.File, error) {
	draft := path + draftSuffix
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(draft))
	}
	return file, nil
}
