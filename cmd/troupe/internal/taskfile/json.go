package taskfile

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const comment = `(?:#|//)[^\n]*`

var (
	jsonStart = regexp.MustCompile(`^(?:\s|` + comment + `\n)*(?:\[\s*)?(?:\{|\]\s*$)`)
	// jsonGap is what may stand between two tasks. With the brackets and commas, one array of them reads the same.
	jsonGap = regexp.MustCompile(`^(?:[\s\[\],\x{feff}\x{a0}\x1a]|` + comment + `)*`)
	// nextTask is a line on which a task may begin, after one that cannot be read.
	nextTask = regexp.MustCompile(`\n[ \t]*\{`)
)

// readJSON reads one object for each task. An object may take several lines.
func readJSON(rest string) (records []record, mistakes Mistakes) {
	line := 1
	skip := func(n int) {
		line += strings.Count(rest[:n], "\n")
		rest = rest[n:]
	}
	for {
		skip(len(jsonGap.FindString(rest)))
		if rest == "" {
			return records, mistakes
		}
		var object json.RawMessage
		err := json.NewDecoder(strings.NewReader(rest)).Decode(&object)
		if err == nil && object[0] == '{' {
			if r := recordOf(line, gjson.ParseBytes(object), &mistakes); len(r.cells) > 0 {
				records = append(records, r)
			}
			skip(len(object))
			continue
		}
		switch {
		case err == nil:
			mistakes.add(line, `a task is a JSON object, such as {"prompt": "Fix the build"}`)
		case errors.Is(err, io.ErrUnexpectedEOF):
			mistakes.add(line, "this is not JSON: the file ends before the task does")
		default:
			mistakes.add(line, "this is not JSON: %v", err)
		}
		next := nextTask.FindStringIndex(rest)
		if next == nil {
			return records, mistakes
		}
		skip(next[0] + 1)
	}
}

func recordOf(line int, object gjson.Result, mistakes *Mistakes) record {
	var names []string
	var values []gjson.Result
	for name, value := range object.ForEach {
		names = append(names, name.Str)
		values = append(values, value)
	}
	r := record{line: line}
	for i, option := range optionsNamed(line, names, mistakes) {
		value := values[i]
		switch {
		case option == "":
			r.cells = append(r.cells, cell{})
		case option == "file" && value.IsArray():
			for _, file := range value.Array() {
				r.cells = append(r.cells, cell{option, file.String()})
			}
		case value.IsArray(), value.IsObject() && option != "schema":
			mistakes.add(line, "%s: it must be a text or a number", option)
		case value.Type == gjson.Number:
			r.cells = append(r.cells, cell{option, value.Raw}) // An id keeps all its digits.
		default:
			r.cells = append(r.cells, cell{option, lineEnds.Replace(value.String())})
		}
	}
	return r
}
