package vcs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

// untracked calls add with each untracked file, as an addition. It builds the patches itself,
// because git would need a run for each file, or a write to the index. The limits on git's
// output and time bound its work.
func (g Git) untracked(ctx context.Context, add func(session.FileDiff)) error {
	out, err := g.Run(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, g.WithoutHidden()...)...)
	if err != nil {
		return err
	}
	dir := workspace.FollowLinks(g.Directory)
	for _, name := range split(out, 0) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if strings.HasSuffix(name, "/") {
			continue // A nested checkout.
		}
		add(g.addition(dir, name))
	}
	return nil
}

// addition describes an added file. One that is binary, too large or unreadable has no patch.
func (g Git) addition(dir, name string) session.FileDiff {
	added, err := g.version(filepath.Join(dir, name))
	if err != nil {
		return session.FileDiff{File: name, Status: "added"}
	}
	return linediff.File(name, nil, added, 0, maxPatch)
}

func (g Git) version(path string) (*linediff.Version, error) {
	if err := g.Sandbox.CheckRead(path); err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return &linediff.Version{Mode: info.Mode(), Text: target}, err
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		return nil, errors.ErrUnsupported
	}
	file, _, err := safefile.Open(path, safefile.NoLinks|safefile.TypeChecked)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFile))
	return &linediff.Version{Mode: info.Mode(), Text: string(text)}, err
}
