package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The limits on front matter: its bytes, and its values once aliases are followed.
const (
	maxFrontMatter = 64 << 10
	maxYAMLValues  = 16 << 10
)

// Skill is a file of instructions that a model loads when it needs them.
type Skill struct {
	Name, Description, Content string
	// Unlisted marks a skill that the model is not told of, and Manual one that it
	// cannot load either.
	Unlisted, Manual bool
}

// ReadAgent reads a Markdown file whose text is the system prompt of the agent id.
func (c *Config) ReadAgent(path, id string, fence Fence) (*Layer, error) {
	r, front, body, err := c.markdown(path, fence)
	if err != nil {
		return nil, err
	}
	a := r.agent(front, id)
	a.System = cmp.Or(body, a.System)
	return r.finish(front, &Layer{Path: path, Agents: []Agent{a}})
}

// ReadCommand reads a Markdown file whose text is the template of a command.
func (c *Config) ReadCommand(path, name string, fence Fence) (*Layer, error) {
	r, front, body, err := c.markdown(path, fence)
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
func (c *Config) ReadSkill(path, id string, fence Fence) (Skill, error) {
	r, front, body, err := c.markdown(path, fence)
	if err != nil {
		return Skill{}, err
	}
	s := Skill{Name: r.id(front, id), Content: body}
	r.text(front.get("name"), &s.Name)
	r.text(front.get("description"), &s.Description)
	r.boolean(front.get("disable-model-invocation"), &s.Manual)
	s.Unlisted = s.Manual
	if auto := r.optional(front.get("metadata").get("opencode/autoinvoke")); auto != nil {
		s.Unlisted = !*auto
		s.Manual = s.Manual && s.Unlisted
	}
	return s, r.err
}

var (
	opening = regexp.MustCompile(`^\s*---+[ \t]*(?:ya?ml[ \t]*)?\n`)
	closing = regexp.MustCompile(`(?m)^(?:---+|\.\.\.)[ \t]*$`)
	// strayKey matches a line of front matter that restricts something or picks a model.
	strayKey = regexp.MustCompile(`(?m)^[ \t]*(?:(?:permissions?|tools):[ \t]*(?:$|[{\[]|ask|deny)|disabled?: *true|model: *\S+/\S+$)`)
)

// misplacedFrontMatter returns the line of a key in what was meant as front matter and
// does not open the text, or 0. Taking it for a prompt would drop its rules.
func misplacedFrontMatter(text string) int {
	text, _, _ = strings.Cut(text, "```") // An example is none.
	key := strayKey.FindStringIndex(text)
	if key == nil || key[0] > 0 && !closing.MatchString(text[key[1]:]) {
		return 0
	}
	return 1 + strings.Count(text[:key[0]], "\n")
}

// markdown splits a file into its front matter, which may be absent, and its text.
func (c *Config) markdown(path string, fence Fence) (r *reader, front *node, body string, err error) {
	r, text, err := c.open(path, fence)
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
			return nil, nil, "", fmt.Errorf(`%s:%d: front matter must come first in the file, between lines of "---"`, path, line)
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

var bareColor = regexp.MustCompile(`(?m)^(color:[ \t]*)(#[0-9a-fA-F]{6})\b`)

// parseYAML fills root. With an error it returns the line, or 0 if no one line is at fault.
func parseYAML(text string, root *node) (line int, err error) {
	text = bareColor.ReplaceAllString(text, `$1"$2"`) // YAML would see a comment.
	keys, err := yamlMapping(text)
	if err != nil {
		text = repair(text)
		if keys, err = yamlMapping(text); err != nil {
			return faultyLine(text, err), errors.New(yamlPrefix.ReplaceAllString(err.Error(), ""))
		}
	}
	if keys == nil {
		return 0, nil
	}
	room := maxYAMLValues
	return 0, fromYAML(keys, root, 0, &room)
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// faultyLine returns how many lines of text it takes to cause err. The parser's own
// number is often that of the enclosing key.
func faultyLine(text string, err error) int {
	lines := strings.SplitAfter(text, "\n")
	return sort.Search(len(lines), func(n int) bool {
		_, partial := yamlMapping(strings.Join(lines[:n], ""))
		return partial != nil && partial.Error() == err.Error()
	})
}

// yamlMapping returns the keys and values of text, or nil if it is empty.
func yamlMapping(text string) (*yaml.Node, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil || len(doc.Content) == 0 {
		return nil, err
	}
	if doc.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New(`must be lines of "key: value"`)
	}
	return doc.Content[0], nil
}

var (
	topLevelKey = regexp.MustCompile(`^([A-Za-z_][\w-]*) *: *(\S.*?) *$`)
	starAtStart = regexp.MustCompile(`^( *)(\*[^:]*):( |$)`)
	starAtEnd   = regexp.MustCompile(`^( +(?:- )?\w+: +)(\*.*?) *$`)
)

// repair mends what people write for YAML: tabs, no space after a colon, and
// text with a colon or a leading star but no quotes. It keeps every line.
func repair(text string) string {
	lines := strings.Split(strings.NewReplacer("\t", "  ", "\u00a0", " ").Replace(text), "\n")
	for i, line := range lines {
		if m := topLevelKey.FindStringSubmatch(line); m != nil {
			lines[i] = m[1] + ": " + m[2]
			continued := i+1 < len(lines) && strings.HasPrefix(lines[i+1], " ")
			if _, err := yamlMapping(lines[i]); err != nil && !continued {
				lines[i] = m[1] + ": " + strconv.Quote(m[2])
			}
		} else if m := starAtStart.FindStringSubmatch(line); m != nil {
			lines[i] = m[1] + strconv.Quote(m[2]) + ": " + line[len(m[0]):]
		} else if m := starAtEnd.FindStringSubmatch(line); m != nil {
			lines[i] = m[1] + strconv.Quote(m[2])
		}
	}
	return strings.Join(lines, "\n")
}

// fromYAML fills n from y. Every scalar is a string, as a reader takes numbers
// and booleans in that form too.
func fromYAML(y *yaml.Node, n *node, depth int, room *int) error {
	if *room--; *room < 0 || depth > maxDepth {
		return fmt.Errorf("more than %d values or %d levels", maxYAMLValues, maxDepth)
	}
	child := func(key string, at, value *yaml.Node) (*node, error) {
		c := &node{file: n.file, line: at.Line, parent: n, key: key}
		return c, fromYAML(value, c, depth+1, room)
	}
	switch y.Kind {
	case yaml.AliasNode:
		return fromYAML(y.Alias, n, depth+1, room)
	case yaml.MappingNode:
		n.kind = kindObject
		for i := 0; i < len(y.Content); i += 2 {
			member, err := child(y.Content[i].Value, y.Content[i], y.Content[i+1])
			if err != nil {
				return err
			}
			if first := n.byKey[member.key]; first != nil {
				first.twin = member
			} else {
				n.add(member)
			}
		}
	case yaml.SequenceNode:
		n.kind = kindList
		for i, value := range y.Content {
			item, err := child(strconv.Itoa(i), value, value)
			if err != nil {
				return err
			}
			n.children = append(n.children, item)
		}
	default:
		n.kind, n.literal, n.bare = kindString, strings.TrimSpace(y.Value), y.Style == 0
		if y.ShortTag() == "!!null" {
			n.kind, n.literal = kindNull, "null"
		} else if truth, ok := yamlBooleans[strings.ToLower(y.Value)]; ok && n.bare {
			n.literal = truth
		}
	}
	return nil
}

// yamlBooleans includes the words of YAML 1.1, which people still write.
var yamlBooleans = map[string]string{
	"true": "true", "yes": "true", "on": "true",
	"false": "false", "no": "false", "off": "false",
}
