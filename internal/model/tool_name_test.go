package model

import "testing"

func TestAPrefixedNameLeadsBackToItsTool(t *testing.T) {
	e := &Endpoint{Protocol: Gemini}
	for tool, name := range map[string]string{"1f": "_1f", "_1f": "__1f", "-f": "_-f", "_f": "_f"} {
		if e.wireName(tool) != name || e.toolOf(name) != tool {
			t.Errorf("%s is sent as %s, and %s read as %s", tool, e.wireName(tool), name, e.toolOf(name))
		}
	}
}
