package undo

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// Neighbours replays, one after another, the sessions of the checkout's project.
type Neighbours func(visit func(session.Info, session.Event)) error

// formatOne completes the spans of data format 1, which name neither their file nor
// their overlaps. It takes the file from the calls' arguments, and finds the overlaps by
// the times of other sessions' events.
type formatOne struct {
	Checkout
	neighbours Neighbours
	read       bool
	others     []timedOverlap
}

type timedOverlap struct {
	session.Overlap
	began, ended session.Millis
}

func isFormatOne(s *session.Snapshot) bool { return len(s.Spans) > 0 && s.Spans[0].Call == "" }

func (f *formatOne) spans(step Step) ([]session.Span, error) {
	if err := f.readNeighbours(); err != nil {
		return nil, err
	}
	var overlaps []session.Overlap
	for _, o := range f.others {
		concurrent := o.ended > step.streamed && o.began < step.completed
		if o.Session == step.session || !concurrent {
			continue
		}
		if o.File == "" && o.began < step.streamed {
			o.Start = ""
		}
		if o.File == "" && o.ended > step.completed {
			o.End = ""
		}
		overlaps = append(overlaps, o.Overlap)
	}
	spans, err := f.split(step)
	for i := range spans {
		spans[i].Overlaps = overlaps
	}
	return spans, err
}

// split returns a step's spans. If its only effects are writes and edits, it returns
// each span once for each of their files.
func (f *formatOne) split(step Step) (spans []session.Span, err error) {
	files := []string{""}
	if !step.unnamed {
		files = make([]string, len(step.files))
		for i, path := range step.files {
			files[i], err = f.locate(step.directory, path)
			if err != nil {
				return nil, err
			}
		}
		slices.Sort(files)
		files = slices.Compact(files)
	}
	for _, span := range step.snapshot.Spans {
		// Format 1 has no times for spans. The step's time is enough to keep them in order.
		span.Began = step.completed
		span.Ended = step.completed
		if len(files) == 0 && span.End == "" {
			spans = append(spans, span)
		}
		for _, file := range files {
			span.File = file
			spans = append(spans, span)
		}
	}
	return spans, nil
}

// locate returns a tool's path as [session.Span] has it.
func (f *formatOne) locate(dir, path string) (string, error) {
	if inHome, ok := strings.CutPrefix(path, "~/"); ok {
		dir = os.Getenv("HOME")
		path = inHome
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return workspace.Lookup(f.Root, func() (string, error) {
		return strings.TrimPrefix(followLinks(filepath.Clean(path)), followLinks(f.Root)+"/"), nil
	})
}

// followLinks resolves the symbolic links in an absolute path, whose last elements need not exist.
func followLinks(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if err == nil || path == "/" {
		return cmp.Or(real, path)
	}
	return filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
}

// readNeighbours uses events and not messages, since a step that was reverted since
// has had its effects all the same.
func (f *formatOne) readNeighbours() error {
	if f.read {
		return nil
	}
	f.read = true
	var steps []Step
	var open Step
	jobs := map[string]int{} // where each job is in f.others
	err := f.neighbours(func(info session.Info, e session.Event) {
		switch d := e.Data.(type) {
		case session.StepStarted:
			open = Step{session: info.ID, directory: info.Directory}
		case session.ToolCalled:
			open.add(d.Call, nil)
			open.streamed = e.Time
		case session.StepEnded:
			if d.Snapshot != nil && d.Snapshot.Root == f.Root && isFormatOne(d.Snapshot) {
				open.snapshot = d.Snapshot
				open.completed = e.Time
				steps = append(steps, open)
			}
		case session.JobStarted:
			if open.directory == f.Root || strings.HasPrefix(open.directory, f.Root+"/") {
				jobs[d.ID] = len(f.others)
				f.others = append(f.others, timedOverlap{session.Overlap{Session: info.ID}, e.Time, math.MaxInt64})
			}
		case session.JobEnded:
			if i, found := jobs[d.Job]; found {
				f.others[i].ended = e.Time
			}
		case session.RevertBegan:
			for _, c := range d.Changes {
				if d.Root == f.Root {
					o := session.Overlap{Session: info.ID, File: c.File, Start: c.From, End: c.To}
					f.others = append(f.others, timedOverlap{o, e.Time, e.Time})
				}
			}
		}
	})
	if err != nil {
		return err
	}
	return f.addSteps(steps)
}

func (f *formatOne) addSteps(steps []Step) error {
	for _, step := range steps {
		spans, err := f.split(step)
		if err != nil {
			return err
		}
		for _, span := range spans {
			o := session.Overlap{Session: step.session, File: span.File, Start: span.Start, End: span.End}
			f.others = append(f.others, timedOverlap{o, step.streamed, step.completed})
		}
	}
	slices.SortStableFunc(f.others, func(a, b timedOverlap) int { return cmp.Compare(a.began, b.began) })
	return nil
}
