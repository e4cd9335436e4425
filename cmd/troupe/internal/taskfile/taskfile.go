// Package taskfile reads tasks as people write them: as the flags of a command, or as the rows
// of a file in JSON Lines or CSV.
//
// It guarantees that a flag and the column of its name mean the same, that a file gives the
// same tasks however an editor or a spreadsheet has saved it, and that it gives either all
// of its tasks or all of its mistakes, each with its line. A row without an id gets one from
// what it asks for, which neither its place in the file nor its limits change.
package taskfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

// idPlaceholder in the name of a branch stands for the task's id.
const idPlaceholder = "{id}"

// A Row is a task, with the line of its file on which it begins.
type Row struct {
	Line int
	Task session.NewTask
}

// A Mistake is something wrong with one line of a file.
type Mistake struct {
	Line    int
	Message string
}

// Mistakes is the error for a file with at least one, in the order of their lines.
type Mistakes []Mistake

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, mistake := range m {
		lines[i] = fmt.Sprintf("line %d: %s", mistake.Line, mistake.Message)
	}
	return strings.Join(lines, "\n")
}

func (m *Mistakes) add(line int, format string, args ...any) {
	*m = append(*m, Mistake{line, fmt.Sprintf(format, args...)})
}

// A record is a row as its file has it.
type record struct {
	line  int
	cells []cell
}

type cell struct{ option, value string }

// Read returns the tasks of a file. defaults fills the options that a row leaves empty, and
// its Directory is for the rows with no repository.
func (p *Parser) Read(data []byte, defaults session.NewTask) ([]Row, error) {
	content, err := decode(data)
	if err != nil {
		return nil, err
	}
	read := readCSV
	if jsonStart.MatchString(content) {
		read = readJSON
	}
	records, mistakes := read(content)
	var rows []Row
	for _, r := range records {
		var own session.NewTask
		for _, c := range r.cells {
			value := strings.TrimSpace(c.value)
			if value == "" {
				continue
			}
			if err := p.Set(&own, c.option, value); err != nil {
				mistakes.add(r.line, "%s: %v", c.option, err)
			}
		}
		task := complete(own, defaults)
		if task.Prompt == "" && task.Command == "" {
			mistakes.add(r.line, "the task has no prompt")
		}
		if err := Check(task); err != nil {
			mistakes.add(r.line, "%v", err)
		}
		if template := cmp.Or(own.Push, defaults.Push); task.Push != "" && task.Push != template {
			if err := mirror.CheckBranch(task.Push); err != nil {
				mistakes.add(r.line, "push: %v", plainly(err))
			}
		}
		rows = append(rows, Row{r.line, task})
	}
	mistakes = append(mistakes, duplicates(rows)...)
	slices.SortStableFunc(mistakes, func(a, b Mistake) int { return cmp.Compare(a.Line, b.Line) })
	switch {
	case len(mistakes) > 0:
		return nil, mistakes
	case len(rows) == 0:
		return nil, errors.New("it has no tasks")
	}
	return rows, nil
}

// complete fills in a row's defaults, its id and its branch.
func complete(own, defaults session.NewTask) session.NewTask {
	t := own
	if own.Directory == "" {
		t.Repository = cmp.Or(own.Repository, defaults.Repository)
	}
	if t.Repository == "" {
		t.Directory = cmp.Or(own.Directory, defaults.Directory)
	}
	if own.Directory == "" {
		t.Ref = cmp.Or(own.Ref, defaults.Ref)
		t.Setup = cmp.Or(own.Setup, defaults.Setup)
		t.Push = cmp.Or(own.Push, defaults.Push)
	}
	t.Prompt = cmp.Or(own.Prompt, defaults.Prompt)
	t.Command = cmp.Or(own.Command, defaults.Command)
	t.Model = cmp.Or(own.Model, defaults.Model)
	t.Agent = cmp.Or(own.Agent, defaults.Agent)
	t.Budget = cmp.Or(own.Budget, defaults.Budget)
	t.TimeoutMs = cmp.Or(own.TimeoutMs, defaults.TimeoutMs)
	t.Approvals = cmp.Or(own.Approvals, defaults.Approvals)
	if own.Schema == nil {
		t.Schema = defaults.Schema
	}
	if own.Files == nil {
		t.Files = defaults.Files
	}
	if own.ID == "" {
		// Only a row's own model and agent count, so that a flag can change them for what is left.
		// Only its own directory does, so that the same command in another folder repeats nothing.
		parts := []string{t.Prompt, t.Command, WithoutLogin(t.Repository), t.Ref, own.Directory, own.Push, own.Model, own.Agent}
		for _, file := range own.Files {
			parts = append(parts, file.Name)
		}
		t.ID = Digest(parts...)
	}
	t.Push = Branch(t)
	return t
}

// Branch returns the branch that t is pushed to, with its id in the place of "{id}".
func Branch(t session.NewTask) string { return strings.ReplaceAll(t.Push, idPlaceholder, t.ID) }

// Digest returns a short name that depends on all of parts.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:6])
}

// WithoutLogin returns an address without its credentials, which may change from run to run.
func WithoutLogin(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	site, path, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(site, '@'); isURL && at >= 0 {
		return scheme + "://" + site[at+1:] + "/" + path
	}
	return address
}

// duplicates finds the rows that have the id or the branch of an earlier one.
func duplicates(rows []Row) (mistakes Mistakes) {
	type branch struct{ repository, name string }
	ids := map[string]int{}
	branches := map[branch]int{}
	folders := map[branch]int{} // Git cannot have both the branches "fix" and "fix/a".
	for _, row := range rows {
		t := row.Task
		if first, taken := ids[t.ID]; taken {
			mistakes.add(row.Line, "line %d has the same id, %.100q, or is the same task: give each an id of its own", first, t.ID)
			continue
		}
		ids[t.ID] = row.Line
		if t.Push == "" {
			continue
		}
		repository := strings.TrimSuffix(strings.TrimSuffix(WithoutLogin(t.Repository), "/"), ".git")
		b := branch{repository, strings.TrimPrefix(t.Push, "refs/heads/")}
		if first, taken := branches[b]; taken {
			mistakes.add(row.Line, "line %d pushes to the same branch, %.100q", first, b.name)
			continue
		}
		clash := folders[b]
		for i, r := range b.name {
			if r == '/' {
				folder := branch{repository, b.name[:i]}
				clash = cmp.Or(clash, branches[folder])
				folders[folder] = row.Line
			}
		}
		if clash != 0 {
			mistakes.add(row.Line, "git cannot have the branch %.100q beside that of line %d", b.name, clash)
		}
		branches[b] = row.Line
	}
	return mistakes
}

var synonyms = map[string]string{"repository": "repo", "directory": "dir", "files": "file", "taskid": "id"}

// remarks are the columns that people keep for themselves. Any other unknown one may be a misspelt limit.
var remarks = []string{"note", "notes", "remark", "remarks", "comment", "comments", "owner", "assignee", "status", "priority"}

// optionNamed returns the option that a column or a key stands for. Its case, its spaces and the
// dashes of a flag do not matter. A remark, such as one that begins with "#" or "_", has the option "".
func optionNamed(name string) (option string, known bool) {
	name = strings.TrimSpace(name)
	if strings.HasPrefix(name, "#") || strings.HasPrefix(name, "_") {
		return "", true
	}
	name = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '-' || r == '_' || r == '\ufeff' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	name = cmp.Or(synonyms[name], name)
	if !slices.Contains(Options, name) {
		return "", slices.Contains(remarks, name)
	}
	return name, true
}

// optionsNamed returns the option of each of a line's columns or keys, or "" for one that is left out.
func optionsNamed(line int, names []string, mistakes *Mistakes) []string {
	options := make([]string, len(names))
	for i, name := range names {
		option, known := optionNamed(name)
		switch {
		case !known && strings.TrimSpace(name) != "":
			mistakes.add(line, `%.100q is not one of %s. To keep it as a remark, begin its name with "#"`, name, strings.Join(Options, ", "))
		case option != "" && option != "file" && slices.Contains(options, option):
			mistakes.add(line, "%s is there twice", option)
		default:
			options[i] = option
		}
	}
	return options
}
