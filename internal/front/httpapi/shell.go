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
		jsonRoute(locationUser, "GET /api/shell", "shell.list",
			"List the running commands and the background jobs of a location's sessions", (*Server).listShells),
		jsonRoute(shellOwner, "GET /api/shell/{shellID}", "shell.get", "Get a command or a background job", (*Server).getShell),
		jsonRoute(shellOwner, "GET /api/shell/{shellID}/output", "shell.output",
			"Read the latest output of a command", (*Server).shellOutput),
	}
}

func (s *Server) listShells(ctx context.Context, in atLocation) (reply protocol.Located[[]protocol.Shell], err error) {
	l, err := s.resolve(ctx, in)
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
	if !strings.Contains(in.Shell, shellIDSeparator) {
		return s.getJob(ctx, in)
	}
	l, err := s.resolve(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	o, err := s.findOutput(ctx, in.Shell)
	return located(l, shellOf(l.Directory, o)), err
}

func (s *Server) getJob(ctx context.Context, in inShell) (reply protocol.Located[protocol.Shell], err error) {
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

// maxCursor is the largest whole number of JavaScript's, which clients send to learn the size.
const maxCursor = 1<<53 - 1

type outputQuery struct {
	inShell
	Cursor uint64 `query:"cursor" doc:"How many bytes have been read."`
	Limit  uint64 `query:"limit" min:"4" doc:"In bytes. The default is all that is kept."`
}

func (s *Server) shellOutput(ctx context.Context, in outputQuery) (reply protocol.Located[protocol.ShellOutput], err error) {
	l, err := s.resolve(ctx, in.atLocation)
	if err != nil {
		return reply, err
	}
	o, err := s.findOutput(ctx, in.Shell)
	if err != nil {
		return reply, err
	}
	return located(l, pageOfOutput(o, int64(min(in.Cursor, maxCursor)), in.Limit)), nil
}

func pageOfOutput(o session.Output, cursor int64, limit uint64) protocol.ShellOutput {
	if cursor > 0 && resultOf(o).Truncated {
		// The result lacks its middle, so no place in it matches a cursor.
		return protocol.ShellOutput{Cursor: cursor, Size: cursor, Truncated: true}
	}
	cursor = min(cursor, o.End())
	from := int(max(cursor-o.Offset, 0))
	for from < len(o.Text) && !utf8.RuneStart(o.Text[from]) {
		from++
	}
	text := o.Text[from:]
	if limit > 0 && limit < uint64(len(text)) {
		text = strings.ToValidUTF8(text[:limit], "")
	}
	return protocol.ShellOutput{
		Output:    text,
		Cursor:    o.Offset + int64(from+len(text)),
		Size:      o.End(),
		Truncated: cursor < o.Offset,
	}
}

// findOutput returns the latest output of the command that has this id, or its result.
func (s *Server) findOutput(ctx context.Context, id string) (session.Output, error) {
	names := strings.Split(id, shellIDSeparator)
	if len(names) != 3 || !ids.Valid("ses", names[1]) || !ids.Valid("msg_", names[2]) {
		return session.Output{}, noShell(id)
	}
	step, err := s.host.Message(ctx, names[1], names[2])
	if err != nil && !errors.Is(err, session.ErrNotFound) && !errors.Is(err, session.ErrNoEntry) {
		return session.Output{}, err
	}
	for _, p := range step.Parts {
		o := session.Output{Session: names[1], Message: step.ID, Call: p.Call.ID}
		if p.Call.Tool != "shell" || shellID(o) != id {
			continue
		}
		if p.Output != nil {
			return *p.Output, nil
		}
		// The command has ended, or a host that has restarted has yet to show its output.
		var input struct{ Command string }
		_ = json.Unmarshal([]byte(p.Call.Arguments), &input) // A call with other arguments has not run.
		o.Command = input.Command
		o.Started = p.Created
		if r := p.Result; r != nil {
			o.Ended = true
			o.Metadata = r.Metadata
			o.Text = strings.Join(r.Output[:min(1, len(r.Output))], "") // Notes follow in further blocks.
		}
		return o, nil
	}
	return session.Output{}, noShell(id)
}

func noShell(id string) *protocol.Error {
	e := notFound(protocol.TagShellNotFound, "Shell command", id)
	e.ID = id
	return e
}

// shellIDSeparator is safe in a path, and is in no other id.
const shellIDSeparator = "~"

// shellID names the command of a call, so that any node can find it. A call's own id may hold anything.
func shellID(o session.Output) string {
	call := fmt.Sprintf("sh_%.6x", sha256.Sum256([]byte(o.Call)))
	return strings.Join([]string{call, o.Session, o.Message}, shellIDSeparator)
}

// shellResult is what the metadata of a command's result says.
type shellResult struct {
	Exit               *int
	Timeout, Truncated bool
}

func resultOf(o session.Output) (r shellResult) {
	_ = json.Unmarshal(o.Metadata, &r) // A command that runs, or was lost, has none.
	return r
}

func shellOf(directory string, o session.Output) protocol.Shell {
	result := resultOf(o)
	shell := protocol.Shell{
		ID:       shellID(o),
		Status:   protocol.ShellKilled,
		Exit:     result.Exit,
		Command:  o.Command,
		Cwd:      directory,
		Metadata: protocol.ShellOwner{Session: o.Session, Call: o.Call},
		Time:     protocol.ShellTime{Started: o.Started},
	}
	switch {
	case !o.Ended:
		shell.Status = protocol.ShellRunning
	case result.Timeout:
		shell.Status = protocol.ShellTimeout
	case result.Exit != nil:
		shell.Status = protocol.ShellExited
	}
	return shell
}

func outputMetadata(o session.Output) json.RawMessage {
	return appendJSON(nil, protocol.ShellProgress{ShellID: shellID(o), Output: o.Text, Offset: o.Offset})
}

// outputEvents returns the protocol's events for a command's live output.
func outputEvents(step protocol.StepRef, directory string, o session.Output) (events []apiEvent) {
	if o.Ended {
		shell := shellOf(directory, o)
		exited := protocol.ShellExitedData{ID: shell.ID, Status: shell.Status, Exit: shell.Exit}
		return []apiEvent{{kind: protocol.EventShellExited, data: exited}}
	}
	if o.Started != 0 {
		created := protocol.ShellCreatedData{Info: shellOf(directory, o)}
		events = append(events, apiEvent{kind: protocol.EventShellCreated, data: created})
	}
	progress := protocol.ToolProgressData{StepRef: step, ID: o.Call, Metadata: outputMetadata(o)}
	return append(events, apiEvent{kind: protocol.EventToolProgress, data: progress})
}
