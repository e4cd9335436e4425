package tool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// checkReach refuses t if it is in the host's data folder, or if the sandbox's check does.
// path is t as the model has spelled it, and trail comes from [follow].
func (env *Env) checkReach(check safefile.Check, path string, t *target, trail []fs.FileInfo) error {
	// Comparing files, not names, also covers bind mounts and a disk that ignores case.
	data := env.dataDir()
	inData := slices.ContainsFunc(trail, func(f fs.FileInfo) bool { return os.SameFile(f, data) })
	if inData && !env.Sandbox.IsPrivate(t.real) {
		return failf(`%s is in the host's data folder, which tools may not use. No "sandbox.level" allows it.`, path)
	}
	denial, denied := errors.AsType[*policy.Denial](check(t.real))
	if !denied {
		return nil
	}
	return failf("Cannot use %s: %w.%s", path, denial, env.tempAdvice(denial))
}

// tempAdvice names the private path for a refused one in /tmp. Depending on the kernel, a
// command's /tmp is the private folder or is closed, so only the private path always means one file.
func (env *Env) tempAdvice(denial *policy.Denial) string {
	rest, inTemp := relative("/tmp", denial.Path)
	unlisted := denial.Reason == policy.NotReadable || denial.Reason == policy.NotWritable
	if !inTemp || !unlisted || env.Sandbox.Temp == "" {
		return ""
	}
	// A folder that only the machine's /tmp has is somebody's real folder, such as another checkout.
	top, _, _ := strings.Cut(rest, "/")
	if isFolder(filepath.Join("/tmp", top)) && !isFolder(filepath.Join(env.Sandbox.Temp, top)) {
		return ""
	}
	return " The session has a temporary folder of its own, which commands know as $TMPDIR. " +
		"For a temporary file, use " + filepath.Join(env.Sandbox.Temp, rest)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (env *Env) commandSandbox() policy.Policy {
	if env.Sandbox == nil {
		return policy.Policy{}
	}
	return *env.Sandbox
}

// realTemp returns the machine's path for one that commands know in $TMPDIR, and any other as it is.
func (env *Env) realTemp(path string) string {
	rest, inTemp := relative(policy.ShortTemp, path)
	if !inTemp || env.Sandbox == nil || env.Sandbox.Temp == "" || env.Sandbox.CheckRead(path) == nil {
		return path
	}
	return filepath.Join(env.Sandbox.Temp, rest)
}

// home returns what ~ means to a command, or "".
func (env *Env) home() string {
	if env.Sandbox != nil && env.Sandbox.Home != "" {
		return env.Sandbox.Home
	}
	home, _ := os.UserHomeDir()
	return home
}

// dataDir returns nil if there is no data folder.
func (env *Env) dataDir() fs.FileInfo {
	info, _ := os.Stat(env.DataDir)
	return info
}
