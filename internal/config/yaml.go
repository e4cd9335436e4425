package config

import (
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var bareColor = regexp.MustCompile(`(?m)^(color:[ \t]*)(#[0-9a-fA-F]{6})\b`)

// parseYAML fills root. With an error it returns the line, or 0 if no one line is at fault.
func parseYAML(text string, root *node) (line int, err error) {
	text = bareColor.ReplaceAllString(text, `$1"$2"`) // YAML would see a comment.
	keys, err := yamlMapping(text)
	if err != nil {
		text = repairYAML(text)
		if keys, err = yamlMapping(text); err != nil {
			return faultyLine(text, err), errors.New(yamlPrefix.ReplaceAllString(err.Error(), ""))
		}
	}
	if keys == nil {
		return 0, nil
	}
	valuesLeft := maxYAMLValues
	return 0, fromYAML(keys, root, 0, &valuesLeft)
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// faultyLine returns the line that causes err, by finding the shortest prefix of text
// that fails in the same way. The parser's own number is often that of the enclosing key.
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

// repairYAML fixes common mistakes in hand-written YAML: tabs, no space after a colon, and
// text with a colon or a leading star but no quotes. It keeps every line.
func repairYAML(text string) string {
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
func fromYAML(y *yaml.Node, n *node, depth int, valuesLeft *int) error {
	*valuesLeft--
	if *valuesLeft < 0 || depth > maxDepth {
		return fmt.Errorf("more than %d values or %d levels", maxYAMLValues, maxDepth)
	}
	child := func(key string, at, value *yaml.Node) (*node, error) {
		c := &node{file: n.file, line: at.Line, parent: n, key: key}
		return c, fromYAML(value, c, depth+1, valuesLeft)
	}
	switch y.Kind {
	case yaml.AliasNode:
		return fromYAML(y.Alias, n, depth+1, valuesLeft)
	case yaml.MappingNode:
		n.kind = kindObject
		for i := 0; i < len(y.Content); i += 2 {
			member, err := child(y.Content[i].Value, y.Content[i], y.Content[i+1])
			if err != nil {
				return err
			}
			if first := n.byKey[member.key]; first != nil {
				first.duplicate = member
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
		n.kind = kindString
		n.literal = strings.TrimSpace(y.Value)
		n.bare = y.Style == 0
		if y.ShortTag() == "!!null" {
			n.kind = kindNull
			n.literal = "null"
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
