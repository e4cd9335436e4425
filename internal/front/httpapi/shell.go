package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
)

// OpenCode's terminal UI takes a shell's id from the metadata of a running call. For as long
// as it knows that shell to run, from the list or from the events, it polls for the output.

func shellRoutes() []route {
	return []route{
		jsonRoute("GET /api/shell", "shell.list",
			"List the running commands and the background jobs of a location's sessions", (*Server).listShells),
		jsonRoute("GET /api/shell/{shellID}", "shell.get", "Get a running command or a background job", (*Server).getShell),
		jsonRoute("GET /api/shell/{shellID}/output", "shell.output",
			"Read the latest output of a running command", (*Server).shellOutput),
	}
}

func (s *Server) listShells(ctx context.Context, in atLocation) (reply protocol.Located[[]protocol.Shell], err error) {
	l, err := s.resolve(in)
	if err != nil {
		return reply, err
	}
	jobs, err := s.host.Jobs(ctx, l.Directory)
	if err != nil {
		return reply, err
	}
	shells := each(jobs, func(job session.SessionJob) protocol.Shell {
		shell := protocol.Shell{
			ID:       "sh_" + job.ID,
			Status:   protocol.ShellRunning,
			Command:  job.Command,
			Cwd:      l.Directory,
			Metadata: protocol.ShellOwner{Session: job.Session, Call: job.Call},
			Time:     protocol.ShellTime{Started: job.Started},
		}
		if job.Awaited {
			shell.File = s.host.JobLog(job.Session, job.ID)
		}
		return shell
	})
	outputs, err := s.host.Outputs(ctx, l.Directory)
	for _, o := range outputs {
		shells = append(shells, shellOf(l.Directory, o))
	}
	return located(l, shells), err
}

type inShell struct {
	atLocation
	Shell string `path:"shellID" prefix:"sh_"`
}

func (s *Server) getShell(ctx context.Context, in inShell) (reply protocol.Located[protocol.Shell], err error) {
	list, err := s.listShells(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	i := slices.IndexFunc(list.Data, func(shell protocol.Shell) bool { return shell.ID == in.Shell })
	if i < 0 {
		return reply, noShell(in.Shell)
	}
	return protocol.Located[protocol.Shell]{Location: list.Location, Data: list.Data[i]}, nil
}

type outputQuery struct {
	inShell
	Cursor uint64 `query:"cursor" doc:"How many bytes have been read."`
	Limit  uint64 `query:"limit" min:"4" doc:"In bytes. The default is all that is kept."`
}

func (s *Server) shellOutput(ctx context.Context, in outputQuery) (reply protocol.Located[protocol.ShellOutput], err error) {
	l, err := s.resolve(in.atLocation)
	if err != nil {
		return reply, err
	}
	o, err := s.findOutput(ctx, in.Shell)
	if err != nil {
		return reply, err
	}
	cursor := int64(min(in.Cursor, uint64(o.End())))
	from := int(max(cursor-o.Offset, 0))
	for from < len(o.Text) && !utf8.RuneStart(o.Text[from]) {
		from++
	}
	text := o.Text[from:]
	if in.Limit > 0 && in.Limit < uint64(len(text)) {
		text = strings.ToValidUTF8(text[:in.Limit], "")
	}
	return located(l, protocol.ShellOutput{
		Output:    text,
		Cursor:    o.Offset + int64(from+len(text)),
		Size:      o.End(),
		Truncated: cursor < o.Offset,
	}), nil
}

// findOutput returns the latest output of the running command that has this id.
func (s *Server) findOutput(ctx context.Context, id string) (*session.Output, error) {
	_, owner, _ := strings.Cut(strings.TrimPrefix(id, "sh_"), "_")
	if !ids.Valid("ses", owner) {
		return nil, noShell(id)
	}
	steps, err := s.host.Messages(ctx, owner, session.MessageQuery{Kind: session.AssistantMessage, Limit: 1})
	if err != nil && !errors.Is(err, session.ErrNotFound) {
		return nil, err
	}
	for _, step := range steps {
		for _, p := range step.Parts {
			if p.Output != nil && shellID(*p.Output) == id {
				return p.Output, nil
			}
		}
	}
	return nil, noShell(id)
}

func noShell(id string) *protocol.Error {
	e := notFound(protocol.TagShellNotFound, "Running shell command", id)
	e.ID = id
	return e
}

// shellID names a running command. It ends with the session's id, so that any node finds its owner.
func shellID(o session.Output) string {
	return fmt.Sprintf("sh_%.8x_%s", sha256.Sum256([]byte(o.Message+" "+o.Call)), o.Session)
}

func shellOf(directory string, o session.Output) protocol.Shell {
	return protocol.Shell{
		ID:       shellID(o),
		Status:   protocol.ShellRunning,
		Command:  o.Command,
		Cwd:      directory,
		Metadata: protocol.ShellOwner{Session: o.Session, Call: o.Call},
		Time:     protocol.ShellTime{Started: o.Started},
	}
}

func outputMetadata(o session.Output) json.RawMessage {
	return appendJSON(nil, protocol.ShellProgress{ShellID: shellID(o), Output: o.Text, Offset: o.Offset})
}

// outputEvents returns the protocol's events for a command's live output.
func outputEvents(step protocol.StepRef, directory string, o session.Output) (events []apiEvent) {
	if o.Ended {
		return []apiEvent{{kind: protocol.EventShellExited, data: shellExited(o)}}
	}
	if o.Started != 0 {
		created := protocol.ShellCreatedData{Info: shellOf(directory, o)}
		events = append(events, apiEvent{kind: protocol.EventShellCreated, data: created})
	}
	progress := protocol.ToolProgressData{StepRef: step, ID: o.Call, Metadata: outputMetadata(o)}
	return append(events, apiEvent{kind: protocol.EventToolProgress, data: progress})
}

func shellExited(o session.Output) protocol.ShellExitedData {
	var result struct {
		Exit    *int
		Timeout bool
	}
	_ = json.Unmarshal(o.Metadata, &result) // A command that was lost has none.
	exited := protocol.ShellExitedData{ID: shellID(o), Status: protocol.ShellKilled, Exit: result.Exit}
	switch {
	case result.Timeout:
		exited.Status = protocol.ShellTimeout
	case result.Exit != nil:
		exited.Status = protocol.ShellExited
	}
	return exited
}
