package schema

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const defsPrefix = "#/$defs/"

var (
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
	notInDefName   = regexp.MustCompile(`[^\w.-]`)
)

// followRef adds to s what the reference ref stands for. One that leads nowhere, or to
// another document, allows any value.
func (r *repair) followRef(s object, ref any, depth int) {
	pointer, _ := ref.(string)
	target := r.resolve(pointer)
	if target == nil {
		return
	}
	if !r.NoRefs {
		s["$ref"] = defsPrefix + r.define(pointer, target)
		return
	}
	if slices.Contains(r.open, pointer) || !r.afford(target) {
		intersect(s, outline(target))
		return
	}
	r.open = append(r.open, pointer)
	intersect(s, r.node(target, depth))
	r.open = r.open[:len(r.open)-1]
}

// outline returns the little that can be said of a schema without repeating it.
func outline(target object) object {
	if target["type"] == nil {
		return nil
	}
	return object{"type": target["type"]}
}

// resolve returns the schema to which a JSON pointer in this document leads, or nil.
func (r *repair) resolve(pointer string) object {
	path, err := url.PathUnescape(pointer)
	steps := strings.Split(path, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	at := r.source
	for _, step := range steps[1:] {
		list, _ := at.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			at = list[i]
			continue
		}
		members, _ := at.(object)
		at = members[pointerEscapes.Replace(step)]
	}
	target, _ := at.(object)
	return target
}

// define puts a reference's target under $defs, the one place where all providers look,
// and returns its name there.
func (r *repair) define(pointer string, target object) string {
	if name, ok := r.names[pointer]; ok {
		return name
	}
	name := notInDefName.ReplaceAllString(pointer[strings.LastIndexByte(pointer, '/')+1:], "_")
	for name == "" || r.defs[name] != nil {
		name += strconv.Itoa(len(r.defs))
	}
	r.names[pointer] = name
	r.defs[name] = object{} // This is what a loop finds.
	if r.afford(target) {
		r.defs[name] = r.node(target, 0) // Each is repaired once, so room bounds a chain of them.
	}
	return name
}

// expand returns s with the schema that its $ref names in the place of that.
func (r *repair) expand(s object) object {
	ref, ok := s["$ref"].(string)
	if !ok {
		return s
	}
	s = maps.Clone(s)
	delete(s, "$ref")
	if target := objectAt(r.defs, strings.TrimPrefix(ref, defsPrefix)); r.afford(target) {
		intersect(s, target)
	}
	return s
}
