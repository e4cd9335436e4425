package repair

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
)

// Doubts describes what a tool must not pass over in repaired input, even if it ignores
// unknown keys: two values for one parameter, and a wish to keep what the call may destroy.
func (params Parameters) Doubts(input json.RawMessage) (problems []string) {
	p := &pass{Parameters: params}
	top := p.top()
	first := map[string]member{}
	for _, m := range membersOf(gjson.ParseBytes(input)) {
		name := p.property(top, m.key, 0)
		if name == "" && top != nil && !top.invitesOtherKeys() && asksToKeep(m) {
			problems = append(problems, fmt.Sprintf("%.100s: the tool has no such option, so it has done nothing", m.key))
		}
		if name == "" || m.value.Type == gjson.Null {
			continue
		}
		other, taken := first[name]
		if !taken {
			first[name] = m
		} else if other.value.Raw != m.value.Raw {
			const format = "%s: given twice with different values, as %.100q and as %.100q; send only one"
			problems = append(problems, fmt.Sprintf(format, name, other.key, m.key))
		}
	}
	return problems
}

func asksToKeep(m member) bool {
	switch fold(m.key) {
	case "append", "dryrun":
		return m.value.Bool()
	case "mode":
		return m.value.Str == "append"
	}
	return false
}
