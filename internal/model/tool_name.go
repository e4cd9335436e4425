package model

import "strings"

// prefixesNames reports whether a tool's name must begin with a letter or an underscore.
func (e *Endpoint) prefixesNames() bool { return e.Protocol == Gemini || e.Quirks.NoLeadingDigits }

// wireName returns a tool's name as e takes it. A name that differs from a refused one only
// by leading underscores also gets one more, so that no two meet.
func (e *Endpoint) wireName(tool string) string {
	if e.prefixesNames() && startsOddly(tool) {
		return "_" + tool
	}
	return tool
}

// toolOf is the inverse of wireName.
func (e *Endpoint) toolOf(name string) string {
	if e.prefixesNames() && startsOddly(name) {
		return strings.TrimPrefix(name, "_")
	}
	return name
}

func startsOddly(name string) bool {
	return strings.IndexAny(strings.TrimLeft(name, "_"), "0123456789-") == 0
}
