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

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/text"
)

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
	data, err := os.ReadFile(PasswordFile(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return strings.TrimSpace(text.Decode(data)), nil
}

// keepPassword returns the folder's password, and generates it the first time.
func keepPassword(dataDir string) (string, error) {
	password, err := KeptPassword(dataDir)
	if password != "" || err != nil {
		return password, err
	}
	password = rand.Text()
	if err := atomicfile.Write(PasswordFile(dataDir), []byte(password+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("keep the password: %w", err)
	}
	return password, nil
}
