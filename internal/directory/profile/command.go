package profile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// The limits on one expansion.
const (
	maxShellCommands = 32
	maxExpansion     = 4 << 20
)

// Command is a slash command: a template for a prompt.
type Command struct {
	Name, Description, Template string
	// Agent and Model are zero if the command uses the session's.
	Agent string
	Model session.ModelRef
	// Subagent says that it runs in a child session.
	Subagent bool

	problem  string     // why it must not run, if so
	path     string     // the file that defines it
	home     string     // what ~ stands for
	subagent *bool      // as written
	guard    *readGuard // set if an untrusted workspace defines it
}

var (
	placeholder  = regexp.MustCompile(`\$(?:ARGUMENTS|[1-9]\d*)`)
	shellCommand = regexp.MustCompile("!`([^`]+)`")
	mention      = regexp.MustCompile("(?:^|[\\s(\\[\"'])@([^\\s`\"'()\\[\\],]+)")
	word         = regexp.MustCompile(`\[Image \d+\]|"[^"]*"|'[^']*'|\S+`)
)

// Expand returns the prompt for the command with these arguments.
//
// It fills in $ARGUMENTS and $1, $2 and so on, of which the highest takes all
// the remaining words; without any, the arguments are appended. Each !`command`
// of the template is replaced by what run returns for it. Each @path of the
// template that exists becomes an attachment, with a URI and no content yet.
// Arguments and output stay text: nothing in them is expanded or run.
func (c *Command) Expand(
	arguments, directory string, run func(command string) (string, error),
) (text string, files []session.File, err error) {
	if c.problem != "" {
		return "", nil, errors.New(c.problem)
	}
	args := newArguments(arguments, c.Template)
	spans := shellCommand.FindAllStringSubmatchIndex(c.Template, -1)
	lines, err := c.shellLines(spans, args)
	if err != nil {
		return "", nil, fmt.Errorf("%w: command %q: %w", session.ErrInvalid, c.Name, err)
	}
	var b strings.Builder
	start := 0
	// Each pass writes the prose before shell command i, and then that command's output.
	// The last pass writes the prose after the last command.
	for i := 0; i <= len(spans); i++ {
		end := len(c.Template)
		var output string
		if i < len(spans) {
			if output, err = run(lines[i]); err != nil {
				return "", nil, fmt.Errorf("command %q: running %.200q: %w", c.Name, lines[i], err)
			}
			end = spans[i][0]
		}
		prose := c.Template[start:end]
		b.WriteString(args.fill(prose))
		b.WriteString(strings.TrimRight(output, "\r\n"))
		if b.Len() > maxExpansion {
			return "", nil, fmt.Errorf("%w: command %q: %w", session.ErrInvalid, c.Name, errTooLong)
		}
		if files, err = c.attach(files, prose, args, directory); err != nil {
			return "", nil, err
		}
		if i < len(spans) {
			start = spans[i][1]
		}
	}
	text = strings.TrimSpace(b.String())
	if !placeholder.MatchString(c.Template) {
		text = strings.TrimSpace(text + "\n\n" + args.all)
	}
	return text, files, nil
}

var errTooLong = fmt.Errorf("it expands to more than the limit of %d MiB", maxExpansion>>20)

// shellLines returns the template's shell commands, all checked before any runs.
func (c *Command) shellLines(spans [][]int, args arguments) ([]string, error) {
	switch {
	case len(placeholder.FindAllStringIndex(c.Template, -1))*len(args.all) > maxExpansion:
		return nil, errTooLong
	case len(spans) > 0 && c.guard != nil:
		return nil, fmt.Errorf("it runs shell commands, and %s", c.guard.reason)
	case len(spans) > maxShellCommands:
		return nil, fmt.Errorf("it has %d shell commands, and the limit is %d", len(spans), maxShellCommands)
	}
	var lines []string
	for _, span := range spans {
		line, err := args.quoteInto(c.Template[span[2]:span[3]])
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// attach adds the files that a stretch of the template mentions.
func (c *Command) attach(files []session.File, prose string, args arguments, directory string) ([]session.File, error) {
	for _, m := range mention.FindAllStringSubmatch(prose, -1) {
		// The end of a sentence is no part of the name.
		name := args.fill(strings.TrimRight(m[1], ".:;!?"))
		path := absoluteIn(directory, name)
		if rest, ok := strings.CutPrefix(name, "~/"); ok && c.home != "" {
			path = filepath.Join(c.home, rest)
		}
		file := session.File{URI: (&url.URL{Scheme: "file", Path: path}).String(), Name: name}
		if slices.ContainsFunc(files, func(f session.File) bool { return f.URI == file.URI }) {
			continue
		}
		exists, err := workspace.Lookup(directory, func() (bool, error) {
			info, err := os.Stat(path)
			isFile := err == nil && info.Mode().IsRegular()
			return isFile && c.guard.check(path) == nil, nil
		})
		if err != nil {
			return nil, err
		}
		if exists {
			files = append(files, file)
		}
	}
	return files, nil
}

// arguments is what a person typed after a command's name.
type arguments struct {
	all   string
	words []string
	last  int // the highest position that the template names
}

func newArguments(text, template string) arguments {
	a := arguments{all: strings.TrimSpace(text)}
	for _, w := range word.FindAllString(a.all, -1) {
		isQuoted := len(w) > 1 && (w[0] == '"' || w[0] == '\'') && w[len(w)-1] == w[0]
		if isQuoted {
			w = w[1 : len(w)-1]
		}
		a.words = append(a.words, w)
	}
	for _, name := range placeholder.FindAllString(template, -1) {
		position, _ := strconv.Atoi(name[1:])
		a.last = max(a.last, position)
	}
	return a
}

// value returns what a placeholder stands for, as text and as words.
func (a arguments) value(name string) (text string, words []string) {
	if name == "$ARGUMENTS" {
		return a.all, a.words
	}
	position, _ := strconv.Atoi(name[1:])
	switch {
	case position > len(a.words):
		// There is no such argument.
	case position == a.last:
		words = a.words[position-1:]
	default:
		words = a.words[position-1 : position]
	}
	return strings.Join(words, " "), words
}

func (a arguments) fill(prose string) string {
	return placeholder.ReplaceAllStringFunc(prose, func(name string) string {
		text, _ := a.value(name)
		return text
	})
}
