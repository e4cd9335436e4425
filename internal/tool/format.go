package tool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/tool/formatter"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

const (
	// formatTimeout bounds all the formatters of one call together.
	formatTimeout = 20 * time.Second
	// maxFormatOutput is how much of a failed formatter's output the model is shown,
	// and maxFormatPatch how much of a formatter's changes.
	maxFormatOutput = 2 << 10
	maxFormatPatch  = 8 << 10
)

var errFormatTimeout = fmt.Errorf("it did not finish within %s", formatTimeout)

// formatting is what the formatters have made of a file.
type formatting struct {
	// text is the file as a model sees it, or "" if no formatter has changed it.
	text string
	// note follows the call's summary.
	note string
}

// formatterNames returns the formatters that [Env.format] would try on a file.
func (env *Env) formatterNames(t *target) (names []string) {
	for _, command := range env.Formatters.Commands(t.real, t.root) {
		names = append(names, command.Name)
	}
	return names
}

// format runs the first formatter that works on a file that the call has just saved. After
// one that fails or is stopped, the file is again what the call had saved.
func (env *Env) format(ctx context.Context, t *target) (f formatting) {
	commands := env.Formatters.Commands(t.real, t.root)
	if len(commands) == 0 {
		return f
	}
	unlock, err := lockFile(ctx, t.real)
	if err != nil {
		return f
	}
	defer unlock()
	ctx, cancel := lag.WithTimeout(ctx, formatTimeout, errFormatTimeout)
	defer cancel()
	for _, command := range commands {
		before, after, err := env.formatWith(ctx, command, t)
		if err == nil {
			if before.text != after.text {
				f.text = after.text
			}
			f.note += formattedNote(command.Name, before, after)
			return f
		}
		f.note += fmt.Sprintf("\n\nThe formatter %s failed: %v", command.Name, err)
		if ctx.Err() != nil {
			return f
		}
	}
	return f
}

// formatWith runs one formatter, and returns the file before and after.
func (env *Env) formatWith(ctx context.Context, command formatter.Command, t *target) (before, after *document, err error) {
	info, err := os.Lstat(t.real)
	if err != nil {
		return nil, nil, err
	}
	saved, err := loadDocument(t)
	if err != nil {
		return nil, nil, err
	}
	runErr := env.runFormatter(ctx, command)
	now, loadErr := loadDocument(t)
	switch {
	case runErr != nil:
		err = runErr
	case loadErr != nil:
		err = loadErr
	case strings.TrimSpace(now.text) == "" && strings.TrimSpace(saved.text) != "":
		err = errors.New("it emptied the file")
	default:
		return saved, now, nil
	}
	if loadErr != nil || !bytes.Equal(now.raw, saved.raw) {
		if restoreErr := restore(t.real, saved.raw, info); restoreErr != nil {
			return nil, nil, fmt.Errorf("%w\nIt has changed the file, which could not be put back: %w", err, restoreErr)
		}
	}
	return nil, nil, fmt.Errorf("%w\nThe file is saved as you wrote it", err)
}

func loadDocument(t *target) (*document, error) {
	raw, err := t.load()
	if err != nil {
		return nil, err
	}
	doc, err := newDocument(raw)
	return doc, fileError(t.name(), err)
}

func (env *Env) runFormatter(ctx context.Context, command formatter.Command) error {
	if command.Err != nil {
		return command.Err
	}
	output := &capture{limit: maxFormatOutput, folder: env.Outputs}
	defer output.close()
	env.Processes.SetDescription("formatter " + command.Name)
	root, err := env.Processes.Start(exec.Command{
		Argv:    append(env.Shell.wrapper(env), command.Argv...),
		Dir:     env.Directory,
		Env:     slices.Concat(env.Shell.Env, []string{"PWD=" + env.Directory}, command.Env),
		Output:  output,
		Sandbox: env.commandSandbox(),
	})
	if err != nil {
		return env.withDenials(err)
	}
	exit, err := env.awaitRoot(ctx, root)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case exit != 0:
		text, _ := output.text(maxFormatOutput)
		return env.withDenials(errors.New(strings.TrimSpace(fmt.Sprintf("it exited with code %d\n%s", exit, text))))
	}
	return nil
}

// restore puts data back at path, where a formatter may have left anything or nothing.
func restore(path string, data []byte, was os.FileInfo) error {
	now, _ := os.Lstat(path) // It is nil if the file has gone.
	return save(path, data, now, was)
}

// formattedNote shows the model a formatter's changes, so that its next edit matches the file.
func formattedNote(name string, before, after *document) string {
	if bytes.Equal(before.raw, after.raw) {
		return ""
	}
	note := fmt.Sprintf("\n\nThe formatter %s then changed the file", name)
	if before.text == after.text {
		return note + "'s line endings or encoding."
	}
	hunks, complete := linediff.Compare(before.text, after.text).Hunks(1, maxFormatPatch)
	if !complete {
		return note + " in many places. Read it before you edit it again."
	}
	return note + ":\n" + hunks
}
