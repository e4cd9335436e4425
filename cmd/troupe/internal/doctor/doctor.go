// Package doctor finds what would keep a host from doing its work: in its config,
// its keys, its data folder and a workspace.
//
// It guarantees that it writes nothing, starts no plugin or MCP server, quotes no
// secret, and uses the network only if it is told to.
//
// Callers owe a terminal the cleaning of a finding's text, which quotes files.
package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
)

// askPatience bounds the one request that goes to a model.
const askPatience = time.Minute

// Level says how much a finding matters.
type Level string

// A host works in spite of a Warning, and not of a Failure.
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
	// Online sends the default model one short request.
	Online bool
}

type exam struct {
	Options
	findings []Finding
}

// Examine makes every check that the earlier ones leave possible.
func Examine(ctx context.Context, o Options) []Finding {
	e := &exam{Options: o}
	o.Config.CacheDir = filepath.Join(o.DataDir, "cache")
	cfg, err := config.Load(o.Config)
	if err != nil {
		e.note(Failure, "config", "%v", err)
		e.dataFolder(0)
		return e.findings
	}
	if o.Config.File == "" {
		e.note(OK, "config", "there is no config file, so the defaults hold")
	} else {
		e.note(OK, "config", "%s", o.Config.File)
	}
	for _, warning := range cfg.Warnings {
		e.note(Warning, "config", "%s", warning)
	}
	e.defaultModel(ctx, cfg)
	e.dataFolder(cfg.Limits.MinFreeBytes)
	e.shell(cfg.Shell)
	e.workspace(cfg)
	return e.findings
}

func (e *exam) note(level Level, topic, format string, args ...any) {
	e.findings = append(e.findings, Finding{level, topic, fmt.Sprintf(format, args...)})
}

func (e *exam) defaultModel(ctx context.Context, cfg *config.Config) {
	endpoint, err := cfg.Endpoint(cfg.Model)
	if err != nil {
		e.note(Failure, "model", "%v", err)
		return
	}
	if !e.Online {
		e.note(OK, "model", "%s is set up; --online tries it, with its key", cfg.Model)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	client := model.NewClient()
	defer client.Close()
	conversation := client.NewConversation(endpoint)
	conversation.Add(session.Message{Kind: session.UserMessage, Input: session.Input{Text: "Say OK."}})
	if _, err := conversation.Stream(ctx, &model.Prompt{}, func(model.Delta) {}); err != nil {
		e.note(Failure, "model", "%s does not answer: %v", cfg.Model, err)
		return
	}
	e.note(OK, "model", "%s answers", cfg.Model)
}

func (e *exam) shell(shell config.Shell) {
	switch {
	case len(shell.Wrapper) > 0: // The shell need exist only inside it.
		e.program(Failure, "shell", "shell.wrapper", shell.Wrapper[0])
	case shell.Path != "":
		e.program(Failure, "shell", "the shell", shell.Path)
	default:
		e.program(Failure, "shell", "the shell", "bash", "/bin/sh")
	}
}

// program looks for the first of some programs, and notes at level if there is none.
func (e *exam) program(level Level, topic, purpose string, names ...string) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			e.note(OK, topic, "%s is %s", purpose, path)
			return
		}
	}
	e.note(level, topic, "%s is missing: install %s, or put it on the PATH", purpose, strings.Join(names, " or "))
}
