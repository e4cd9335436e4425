package tool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
)

// defaultReadLines is how many lines or entries a read returns unless told otherwise.
const defaultReadLines = 2000

//go:embed read.md
var readDescription string

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset"`
	Limit  int    `json:"limit"`
}

// truncation is the metadata of a result that has no other.
type truncation struct {
	Truncated bool `json:"truncated"`
}

func read() Tool {
	return define(Tool{
		Name:        "read",
		Description: describe(readDescription, map[string]any{"Lines": defaultReadLines, "LineBytes": maxShownLine}),
		Action:      "read",
		Repeatable:  true,
		Parameters: []byte(`{"type": "object", "properties": {
			"path": {"type": "string", "description": "The file or directory, absolute or relative to the working directory"},
			"offset": {"type": "integer", "minimum": 0, "description": "The first line or entry to return, counting from 1"},
			"limit": {"type": "integer", "minimum": 0, "description": "The most lines or entries to return"}
		}, "required": ["path"], "additionalProperties": false}`),
	}, planRead)
}

func planRead(env *Env, args readArgs) (*Plan, error) {
	t, err := env.locateToRead(args.Path)
	if err != nil {
		return nil, err
	}
	return &Plan{
		Access:  append(env.externalReadAccess(t), t.readAccess()),
		Preview: t.previewPath,
		Reads:   t.real,
		Run: func(ctx context.Context) (session.Result, error) {
			p := env.newPage(cmp.Or(args.Limit, defaultReadLines), t.name())
			return runRead(ctx, env, t, max(args.Offset, 1), p)
		},
	}, nil
}

func runRead(ctx context.Context, env *Env, t *target, offset int, p *page) (session.Result, error) {
	f, info, err := t.open()
	if err != nil {
		return session.Result{}, env.withSuggestions(ctx, t, err)
	}
	defer f.Close()
	if kind := mediaType(f); kind != "" {
		return readMedia(ctx, env, t, f, kind, info.Size())
	}
	kind, unit := "file", "lines"
	shown := &filter{env: env, dir: t}
	fill := shown.readLines
	if info.IsDir() {
		kind, unit = "directory", "entries"
		fill = shown.readEntries
	}
	ctx, cancel := lag.WithTimeout(ctx, scanTimeout, nil)
	defer cancel()
	seen, cut, err := fill(ctx, f, offset, p)
	if errors.Is(err, context.DeadlineExceeded) {
		return session.Result{}, failf("Reading %s timed out. Use a shell command for a file this large.", t.name())
	}
	if err != nil {
		return session.Result{}, fileError(t.name(), err)
	}
	if p.count == 0 && offset > 1 {
		return session.Result{}, failf("Offset %d is past the end of %s, which has %d %s.", offset, t.name(), seen, unit)
	}
	if p.count == 0 {
		return textResult(fmt.Sprintf("Read %s %s, 0 %s", kind, t.name(), unit)+shown.note(), truncation{})
	}
	if p.truncated {
		fmt.Fprintf(p, "\n[Output truncated. Continue reading with offset: %d]", offset+p.count)
	}
	text := fmt.Sprintf("Read %s %s, %s %d-%d%s", kind, t.name(), unit, offset, offset+p.count-1, p.String())
	return textResult(text+shown.note(), truncation{p.truncated || cut})
}

// readLines fills p from line offset. It returns how many lines it saw, and
// whether it cut any.
func (f *filter) readLines(ctx context.Context, file *os.File, offset int, p *page) (seen int, cut bool, err error) {
	err = eachLine(ctx, f.dir.text(file), maxShownLine+maxSecretBytes, func(line []byte, long bool) bool {
		seen++
		if seen < offset {
			return true
		}
		text := string(line)
		if len(text) > maxShownLine {
			text = f.env.Outputs.Redact(text) // A secret is no longer recognised once it is cut.
		}
		if long || len(text) > maxShownLine {
			text = prefixOf(text, maxShownLine) + cutMark
			cut = true
		}
		return p.add(strconv.Itoa(seen) + ": " + text)
	})
	return seen, cut, err
}

// readEntries is readLines for a directory.
func (f *filter) readEntries(ctx context.Context, dir *os.File, offset int, p *page) (seen int, cut bool, err error) {
	entries, cut, err := listDir(dir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
		if entry.IsDir() {
			return false
		}
		return !f.admitName(ctx, entry.Name())
	})
	for _, entry := range entries[min(offset-1, len(entries)):] {
		name := shownPath(entry.Name())
		if entry.IsDir() {
			name += "/"
		}
		if !p.add(name) {
			break
		}
	}
	if cut {
		fmt.Fprintf(p, "\n[Only %d of the directory's entries can be listed.]", maxEntries)
	}
	return len(entries), cut, err
}
