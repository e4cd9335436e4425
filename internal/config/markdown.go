package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// The limits on front matter: its bytes, and its values once aliases are followed.
const (
	maxFrontMatter = 64 << 10
	maxYAMLValues  = 16 << 10
)

// Skill is a file of instructions that a model loads when it needs them.
type Skill struct {
	Name, Description, Content string
	// Unlisted keeps the skill out of the list that the model sees.
	Unlisted bool
	// Manual also forbids the model to load it.
	Manual bool
}

// ReadAgent reads a Markdown file whose text is the system prompt of the agent id.
func (c *Config) ReadAgent(path, id string, guard ReadGuard) (*Layer, error) {
	r, front, body, err := c.markdown(path, guard)
	if err != nil {
		return nil, err
	}
	a := r.agent(front, id)
	a.System = cmp.Or(body, a.System)
	return r.finish(front, &Layer{Path: path, Agents: []Agent{a}})
}

// ReadCommand reads a Markdown file whose text is the template of a command.
func (c *Config) ReadCommand(path, name string, guard ReadGuard) (*Layer, error) {
	r, front, body, err := c.markdown(path, guard)
	if err != nil {
		return nil, err
	}
	if front.byKey["template"] == nil {
		front.add(&node{file: path, line: 1, parent: front, key: "template", kind: kindString, literal: body})
	}
	return r.finish(front, &Layer{Path: path, Commands: []Command{r.command(front, name)}})
}

// ReadSkill reads the skill id. Other programs share these files, so keys that
// Troupe does not know get no warning.
func (c *Config) ReadSkill(path, id string, guard ReadGuard) (Skill, error) {
	r, front, body, err := c.markdown(path, guard)
	if err != nil {
		return Skill{}, err
	}
	s := Skill{Name: r.id(front, id), Content: body}
	r.text(front.get("name"), &s.Name)
	r.text(front.get("description"), &s.Description)
	r.boolean(front.get("disable-model-invocation"), &s.Manual)
	s.Unlisted = s.Manual
	auto := r.optionalBool(front.get("metadata").get("opencode/autoinvoke"))
	if auto != nil {
		s.Unlisted = !*auto
		s.Manual = s.Manual && s.Unlisted
	}
	return s, r.err
}

var (
	opening = regexp.MustCompile(`^\s*---+[ \t]*(?:ya?ml[ \t]*)?\n`)
	closing = regexp.MustCompile(`(?m)^(?:---+|\.\.\.)[ \t]*$`)
	// strayKey matches a line of front matter that restricts something or picks a model.
	strayKey = regexp.MustCompile(
		`(?m)^[ \t]*(?:(?:permissions?|tools):[ \t]*(?:$|[{\[]|ask|deny)|disabled?: *true|model: *\S+/\S+$)`)
)

// misplacedFrontMatter looks for front matter that is not at the start of text, and returns
// the line of one of its keys, or 0. Treating it as part of the prompt would drop its rules.
func misplacedFrontMatter(text string) int {
	text, _, _ = strings.Cut(text, "```") // Front matter in a code block is only an example.
	key := strayKey.FindStringIndex(text)
	if key == nil {
		return 0
	}
	startsText := key[0] == 0
	if !startsText && !closing.MatchString(text[key[1]:]) {
		return 0
	}
	return 1 + strings.Count(text[:key[0]], "\n")
}

// markdown splits a file into its front matter, which may be absent, and its text.
func (c *Config) markdown(path string, guard ReadGuard) (r *reader, front *node, body string, err error) {
	r, text, err := c.open(path, guard)
	if err != nil {
		return nil, nil, "", err
	}
	text = newlines.Replace(text)
	// Replacing what cannot be decoded could change a permission rule's pattern.
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return nil, nil, "", fmt.Errorf("%s:%d: %w", path, i+1, errEncoding)
		}
	}
	r.literal = true
	front = &node{file: path, line: 1, kind: kindObject}
	open := opening.FindString(text)
	if open == "" {
		if line := misplacedFrontMatter(text); line > 0 {
			const problem = `front matter must come first in the file, between lines of "---"`
			return nil, nil, "", fmt.Errorf("%s:%d: %s", path, line, problem)
		}
		return r, front, strings.TrimSpace(text), nil
	}
	rest := text[len(open):]
	end := closing.FindStringIndex(rest)
	var line int
	switch {
	case end == nil:
		err = errors.New(`no line of "---" closes it`)
	case end[0] > maxFrontMatter:
		err = fmt.Errorf("larger than the limit of %s", formatSize(maxFrontMatter))
	default:
		// The blank lines keep YAML's line numbers those of the file.
		line, err = parseYAML(strings.Repeat("\n", strings.Count(open, "\n"))+rest[:end[0]], front)
	}
	if err != nil {
		return nil, nil, "", fmt.Errorf("%s:%d: front matter: %w", path, cmp.Or(line, strings.Count(open, "\n")), err)
	}
	return r, front, strings.TrimSpace(rest[end[1]:]), nil
}
