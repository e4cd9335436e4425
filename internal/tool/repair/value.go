package repair

import (
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// number matches a JSON number that is small enough to compute with exactly.
var number = regexp.MustCompile(`^-?(0|[1-9]\d{0,39})(\.\d{1,40})?([eE][+-]?\d{1,2})?$`)

var booleans = map[string]string{"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}

func typeOf(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "object"
	case value.IsArray():
		return "array"
	case value.IsBool():
		return "boolean"
	}
	return strings.ToLower(value.Type.String())
}

// allows reports whether the type of value is one that s takes.
func (s schema) allows(value gjson.Result) bool {
	types := s.types()
	if len(types) == 0 || (value.Type == gjson.Number && slices.Contains(types, "integer")) {
		return true
	}
	if value.Raw == `""` && len(s.list("enum")) > 0 {
		return slices.Contains(s.list("enum"), "")
	}
	return slices.Contains(types, typeOf(value))
}

// value returns the JSON text of value as s wants it. It is the text as sent, unless all the
// alternatives of s that can make sense of value agree.
func (p *pass) value(s schema, value gjson.Result, depth int) string {
	if s == nil || depth > maxDepth {
		return value.Raw
	}
	all := p.alternatives(s, 0)
	var readings []string
	for _, s := range all {
		if s.allows(value) {
			readings = append(readings, p.tidy(s, value, depth))
		}
	}
	if len(readings) == 0 {
		for _, s := range all {
			for _, want := range s.types() {
				if converted, ok := p.convert(s, want, value, depth); ok {
					readings = append(readings, converted)
				}
			}
		}
	}
	if len(slices.Compact(readings)) != 1 {
		return value.Raw
	}
	return readings[0]
}

// tidy repairs a value whose type s allows.
func (p *pass) tidy(s schema, value gjson.Result, depth int) string {
	switch {
	case value.IsObject():
		return p.object(s, value, depth)
	case value.IsArray():
		return p.array(s, value, depth)
	case value.Type == gjson.String:
		return s.choice(value)
	case value.Type == gjson.Number && slices.Contains(s.types(), "integer"):
		if whole, ok := integer(value.Raw); ok {
			return whole
		}
	}
	return value.Raw
}

func (p *pass) array(s schema, list gjson.Result, depth int) string {
	var items []string
	changed := false
	for _, item := range list.ForEach {
		repaired := p.value(s.item(len(items)), item, depth+1)
		changed = changed || repaired != item.Raw
		items = append(items, repaired)
	}
	if !changed {
		return list.Raw
	}
	return "[" + strings.Join(items, ",") + "]"
}

// choice returns the one value of an enum that differs from a string only in case and in
// the blanks around it, or else the string.
func (s schema) choice(value gjson.Result) string {
	var alike []string
	for _, option := range s.list("enum") {
		if option, ok := option.(string); ok && strings.EqualFold(option, strings.TrimSpace(value.Str)) {
			alike = append(alike, option)
		}
	}
	if len(alike) != 1 || slices.Contains(s.list("enum"), any(value.Str)) {
		return value.Raw
	}
	return quote(alike[0])
}

// integer spells a whole number, such as 10.0 or 1e3, in digits alone.
func integer(text string) (string, bool) {
	if !number.MatchString(text) {
		return "", false
	}
	exact, _ := new(big.Rat).SetString(text)
	return exact.Num().String(), exact.IsInt()
}

// convert returns value as the type want, if that is what it plainly means.
func (p *pass) convert(s schema, want string, value gjson.Result, depth int) (string, bool) {
	text := value.Raw
	if value.Type == gjson.String {
		text = strings.TrimSpace(value.Str)
	}
	switch want {
	case "integer":
		return integer(text)
	case "number":
		return text, number.MatchString(text)
	case "boolean":
		converted, ok := booleans[strings.ToLower(text)]
		return converted, ok
	case "null":
		return "null", text == "null"
	case "string":
		return quote(text), value.Type == gjson.Number || value.IsBool()
	case "object":
		if decoded, _ := parse(text); decoded.IsObject() {
			return p.object(s, decoded, depth), true
		}
	case "array":
		if decoded, _ := parse(text); decoded.IsArray() {
			return p.array(s, decoded, depth), true
		}
		// What begins like a list and is none may have been cut short.
		if text != "" && text != "null" && text[0] != '[' {
			return p.listOfOne(s, value, depth)
		}
	}
	return "", false
}

func (p *pass) listOfOne(s schema, value gjson.Result, depth int) (string, bool) {
	item := gjson.Parse(p.value(s.item(0), value, depth+1))
	fits := slices.ContainsFunc(p.alternatives(s.item(0), 0), func(s schema) bool { return s.allows(item) })
	return "[" + item.Raw + "]", fits && s["prefixItems"] == nil && s.list("items") == nil
}
