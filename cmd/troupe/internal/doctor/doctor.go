// Package doctor finds what would keep a host from doing its work: in its config,
// its keys, its data folder and a workspace.
//
// It guarantees that it writes nothing, starts no plugin or MCP server, quotes no
// secret, and calls a provider only if it is told to. It fetches the catalogue of models
// if a model cannot be checked without it.
//
// A finding's text quotes files, so callers must clean it before they print it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/secret"
)

// Level says how much a finding matters.
type Level string

// The levels. A host still works with a Warning, but not with a Failure.
const (
	OK      Level = "ok"
	Warning Level = "warn"
	Failure Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Level Level  `json:"level"`
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

// Options say what to examine.
type Options struct {
	Config config.Source
	// DataDir and Directory, a workspace, are absolute.
	DataDir, Directory string
	// Online runs a short turn with a tool call, with a model of each provider.
	Online bool
}

type checker struct {
	Options
	findings []Finding
	// storedKeys says that users may have stored keys for providers.
	storedKeys bool
}

// Examine runs all checks, except those that depend on one that has failed.
func Examine(ctx context.Context, o Options) []Finding {
	e := &checker{Options: o}
	o.Config.CacheDir = filepath.Join(o.DataDir, "cache")
	o.Config.ReadOnly = true
	o.Config.Await = ctx
	keys, keysErr := secret.KeysOf(o.DataDir, os.Getenv)
	o.Config.StoredKeys = keys.Exist()
	e.storedKeys = o.Config.StoredKeys
	cfg, err := config.Load(o.Config)
	if err != nil {
		e.add(Failure, "config", "%v", err)
		e.checkDataFolder(0)
		return e.findings
	}
	if o.Config.File == "" {
		e.add(OK, "config", "there is no config file, so the defaults apply")
	} else {
		e.add(OK, "config", "%s", o.Config.File)
	}
	for _, warning := range cfg.Warnings {
		e.add(Warning, "config", "%s", warning)
	}
	e.checkDefaultModel(ctx, cfg)
	e.checkDataFolder(cfg.Limits.MinFreeBytes)
	if keysErr != nil {
		e.add(Failure, "secrets", "%v", keysErr)
	} else {
		e.checkSeal(ctx, keys)
	}
	e.shell(cfg.Shell)
	e.checkSandbox(cfg.Sandbox.Level)
	e.checkLimits(cfg.Sandbox.Limits)
	e.checkManagedWorkspaces(ctx)
	e.workspace(ctx, cfg)
	return e.findings
}

func (e *checker) add(level Level, topic, format string, args ...any) {
	e.findings = append(e.findings, Finding{level, topic, fmt.Sprintf(format, args...)})
}

func (e *checker) checkDefaultModel(ctx context.Context, cfg *config.Config) {
	if e.Online {
		e.tryModels(ctx, cfg)
		return
	}
	switch _, err := cfg.Endpoint(cfg.Model()); {
	case err == nil:
		e.add(OK, "model", "%s is set up; --online tries a tool call with it, for a few tokens", cfg.Model())
	case e.storedKeys && (errors.Is(err, config.ErrNoKey) || cfg.Model().Provider == ""):
		e.add(Warning, "model", "only users who have stored a key can work: %v", err)
	default:
		e.add(Failure, "model", "%v", err)
	}
}

func (e *checker) shell(shell config.Shell) {
	switch {
	case len(shell.Wrapper) > 0: // The shell itself only has to exist inside the wrapper.
		e.program(Failure, "shell", "shell.wrapper", shell.Wrapper[0])
	case shell.Path != "":
		e.program(Failure, "shell", "the shell", shell.Path)
	default:
		e.program(Failure, "shell", "the shell", "bash", "/bin/sh")
	}
}

// program looks for any of names on the PATH. If it finds none, the finding has the given level.
func (e *checker) program(level Level, topic, purpose string, names ...string) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			e.add(OK, topic, "%s is %s", purpose, path)
			return
		}
	}
	e.add(level, topic, "%s is missing: install %s, or put it on the PATH", purpose, strings.Join(names, " or "))
}
