package repair

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// The repairs here go by what a parameter means, which its schema does not say.

// timeout converts a built-in tool's timeout whose unit is plainly not the tool's.
func (p *pass) timeout(m member) member {
	const perSecond = 1000
	key, amount := fold(m.key), m.value.Float()
	most, bounded := p.root.child("properties").child("timeout")["maximum"].(float64)
	switch {
	case amount <= 0:
		return m
	case p.tool == "shell" && slices.Contains(timeoutsInSeconds, key):
		amount = math.Ceil(amount * perSecond)
	case p.tool == "webfetch" && bounded && (key == "timeoutms" || (key == "timeout" && amount >= perSecond)):
		// It takes seconds, but far fewer than that.
		amount = min(amount/perSecond, most)
	default:
		return m
	}
	text := strconv.FormatFloat(amount, 'f', -1, 64)
	if !number.MatchString(text) {
		return m
	}
	return member{"timeout", quote("timeout"), gjson.Parse(text)}
}

// idiom returns the string that a list or an object stands for in a parameter that is known
// by its name, or else value. In other text, it could as well be the text itself.
func (p *pass) idiom(name string, s schema, value, object gjson.Result) gjson.Result {
	if value.Type != gjson.JSON || s["type"] != "string" {
		return value
	}
	if p.tool == "write" && name == "content" && p.namesJSONFile(object) {
		// A server that parses a model's markup takes the text of a JSON file for a value.
		var text bytes.Buffer
		_ = json.Indent(&text, []byte(value.Raw), "", "  ") // It has been parsed.
		return gjson.Parse(quote(text.String() + "\n"))
	}
	if !value.IsArray() || !slices.Contains(singleValued, fold(name)) {
		return value
	}
	items := value.Array()
	switch {
	case len(items) == 1 && items[0].Type == gjson.String:
		return items[0]
	case p.tool == "shell" && name == "command" && len(items) == 3 && items[2].Type == gjson.String:
		if slices.Contains(shellInvocations, items[0].Str+" "+items[1].Str) {
			return items[2]
		}
	}
	return value
}

func (p *pass) namesJSONFile(object gjson.Result) bool {
	return slices.ContainsFunc(membersOf(object), func(m member) bool {
		return p.property(p.top(), m.key, 0) == "path" && strings.HasSuffix(m.value.Str, ".json")
	})
}
