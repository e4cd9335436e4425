package vcs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// maxUntracked bounds the untracked files of one Diff. The rest is left out.
const maxUntracked = 10_000

// untracked passes on a patch that adds each untracked file. Git would need one
// run for each, or a write to the index.
func (g git) untracked(ctx context.Context, take func(patch string)) error {
	out, err := g.run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(g.Directory)
	if err != nil {
		return err
	}
	defer root.Close()
	names := split(out, 0)
	for _, name := range names[:min(len(names), maxUntracked)] {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// A directory here is a checkout of its own.
		if info, err := root.Lstat(name); err == nil && !info.IsDir() {
			take(addition(root, name, info))
		}
	}
	return nil
}

// addition has no hunk for a file that is binary, too large or unreadable.
func addition(root *os.Root, name string, info fs.FileInfo) string {
	mode, text := "100644", ""
	if info.Mode()&0o100 != 0 {
		mode = "100755"
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		mode = "120000"
		text, _ = root.Readlink(name)
	} else if info.Mode().IsRegular() && info.Size() <= maxFile {
		text = content(root, name)
	}
	patch := fmt.Sprintf("%s%s %s\nnew file mode %s\n", header, quote("a/"+name), quote("b/"+name), mode)
	if text == "" || strings.Contains(text, "\x00") {
		return patch
	}
	text, ended := strings.CutSuffix(text, "\n")
	patch += fmt.Sprintf("--- /dev/null\n+++ %s\n@@ -0,0 +1,%d @@\n+%s\n",
		quote("b/"+name), strings.Count(text, "\n")+1, strings.ReplaceAll(text, "\n", "\n+"))
	if !ended {
		patch += "\\ No newline at end of file\n"
	}
	return patch
}

func content(root *os.Root, name string) string {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe.
	if err != nil {
		return ""
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFile))
	if err != nil {
		return ""
	}
	return string(text)
}

// quote escapes a name as git reads it.
func quote(name string) string {
	var escaped []byte
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	if len(escaped) == len(name) {
		return name
	}
	return `"` + string(escaped) + `"`
}
