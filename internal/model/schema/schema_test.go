package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var strictest = Dialect{NoRefs: true, NoTuples: true, NoPatterns: true, NoFormats: true, PlainUnions: true, PlainNames: true}

// of returns the schema of a tool whose one parameter has the schema p.
func of(p string) string { return `{"properties":{"p":` + p + `},"type":"object"}` }

var repairs = []struct {
	name     string
	dialect  Dialect
	in, want string
}{
	{name: "nothing", want: `{"properties":{},"type":"object"}`},
	{name: "true", in: `true`, want: `{"properties":{},"type":"object"}`},
	{
		name: "sound", dialect: strictest,
		in:   `{"type": "object", "properties": {"z": {"default": null}, "id": {"type": "string"}}}`,
		want: `{"type":"object","properties":{"z":{"default":null},"id":{"type":"string"}}}`,
	},
	{
		name: "root anyOf",
		in: `{"anyOf":[{"properties":{"k":{"const":1},"a":{}},"required":["k","a"]},
			{"properties":{"k":{"const":2},"b":{}},"required":["k"]},{"type":"array"}]}`,
		want: `{"description":"Give one of these sets of parameters: [(k=1, a) (k=2)]",` +
			`"properties":{"a":{},"b":{},"k":{"anyOf":[{"const":1},{"const":2}]}},"required":["k"],"type":"object"}`,
	},
	{
		name: "root oneOf of required", dialect: strictest,
		in:   `{"type":"object","properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}],"not":{}}`,
		want: `{"description":"Give one of these sets of parameters: [(a) (b)]","properties":{"a":{},"b":{}},"type":"object"}`,
	},
	{
		name: "root allOf and ref",
		in: `{"$schema":"x","$ref":"#/definitions/A","definitions":{"B":{"properties":{"b":{}},"required":["b"]},
			"A":{"allOf":[{"$ref":"#/definitions/B"},{"properties":{"a":{}},"required":["a"]}]}}}`,
		want: `{"properties":{"a":{},"b":{}},"required":["b","a"],"type":"object"}`,
	},
	{
		name: "reference to a property",
		in:   `{"properties":{"a":{"type":"string"},"b":{"$ref":"#/properties/a"},"c":{"$ref":"other.json"}}}`,
		want: `{"$defs":{"a":{"type":"string"}},"properties":{"a":{"type":"string"},"b":{"$ref":"#/$defs/a"},"c":{}},"type":"object"}`,
	},
	{
		name: "loop", dialect: strictest,
		in:   `{"properties":{"p":{"$ref":"#/$defs/N","title":"t"}},"$defs":{"N":{"type":"array","items":{"$ref":"#/$defs/N"}}}}`,
		want: of(`{"items":{"items":{},"type":"array"},"title":"t","type":"array"}`),
	},
	{name: "no items", in: of(`{"type":["array","null"]}`), want: of(`{"items":{},"type":["array","null"]}`)},
	{name: "booleans", in: `{"properties":{"p":true,"q":false},"required":["q"]}`, want: of(`{}`)},
	{name: "types", in: of(`{"anyOf":[{"type":"Int"},{"type":"any"},{"enum":["a"]}]}`), want: of(`{"anyOf":[{"type":"integer"},{},{"enum":["a"],"type":"string"}]}`)},
	{name: "nulls", in: of(`{"description":null,"required":null,"enum":[],"properties":null}`), want: of(`{}`)},
	{name: "draft 3", in: of(`{"required":true}`), want: `{"properties":{"p":{}},"required":["p"],"type":"object"}`},
	{
		name: "draft 4",
		in:   of(`{"minimum":9007199254740993,"exclusiveMinimum":true,"exclusiveMaximum":false}`),
		want: of(`{"exclusiveMinimum":9007199254740993}`),
	},
	{name: "tuple", in: of(`{"items":[{"const":1}]}`), want: of(`{"items":{},"prefixItems":[{"const":1}],"type":"array"}`)},
	{
		name: "no tuples", dialect: strictest,
		in:   of(`{"prefixItems":[{"const":1},{"const":2}],"items":false}`),
		want: of(`{"items":{"anyOf":[{"const":1},{"const":2}]},"type":"array"}`),
	},
	{
		name: "no counts", dialect: Dialect{NoCounts: true},
		in:   of(`{"items":{},"minItems":1,"maxItems":2}`),
		want: of(`{"description":"minItems: 1\nmaxItems: 2","items":{},"type":"array"}`),
	},
	{name: "lookahead", in: of(`{"pattern":"^(?!a)","description":"D."}`), want: of(`{"description":"D.\nPattern: ^(?!a)"}`)},
	{name: "Unicode class", in: of(`{"pattern":"\\p{L}"}`), want: of(`{"description":"Pattern: \\p{L}"}`)},
	{name: "plain pattern", in: of(`{"pattern":"^(?:a|b)$","format":"uri"}`), want: of(`{"pattern":"^(?:a|b)$","format":"uri"}`)},
	{name: "no formats", dialect: strictest, in: of(`{"format":"uri"}`), want: of(`{"description":"Format: uri"}`)},
	{
		name: "type beside anyOf", dialect: strictest,
		in:   of(`{"type":"string","title":"t","oneOf":[{"minLength":1},{"type":"null"}]}`),
		want: of(`{"anyOf":[{"minLength":1,"type":"string"},{"type":"null"}],"title":"t"}`),
	},
	{
		name: "odd name", dialect: strictest,
		in:   `{"properties":{"$top":{"type":"integer"}},"required":["$top"],"additionalProperties":false}`,
		want: `{"description":"There is also the required parameter \"$top\": {\"type\":\"integer\"}","properties":{},"type":"object"}`,
	},
	{name: "bare root", dialect: Dialect{BareRoot: true}, in: `{"title":"t","properties":{"p":{}}}`, want: of(`{}`)},
}

func TestRepair(t *testing.T) {
	for _, test := range repairs {
		if got, err := Repair([]byte(test.in), test.dialect); err != nil || string(got) != test.want {
			t.Errorf("%s: %v\n got %s\nwant %s", test.name, err, got, test.want)
		}
	}
}

func TestReferencesCannotExplode(t *testing.T) {
	for _, link := range []string{`{"properties":{"a":R,"b":R,"c":R}}`, `{"allOf":[R,R,R]}`, `{"anyOf":[R,R,R]}`} {
		var defs []string
		for i := range 40 {
			defs = append(defs, fmt.Sprintf(`"%d":`, i)+strings.ReplaceAll(link, "R", fmt.Sprintf(`{"$ref":"#/$defs/%d"}`, i+1)))
		}
		checkRepair(t, []byte(`{"$ref":"#/$defs/0","$defs":{`+strings.Join(defs, ",")+`}}`))
	}
}

func FuzzRepair(f *testing.F) {
	for _, test := range repairs {
		f.Add([]byte(test.in))
	}
	f.Fuzz(checkRepair)
}

func checkRepair(t *testing.T, in []byte) {
	for _, d := range []Dialect{{}, strictest} {
		out, err := Repair(in, d)
		if (err == nil) != (len(in) == 0 || json.Valid(in)) {
			t.Fatal(err)
		}
		if err != nil {
			return
		}
		if again, _ := Repair(in, d); !bytes.Equal(out, again) {
			t.Fatalf("two results:\n%s\n%s", out, again)
		}
		if len(out) > 20*len(in)+4*maxCopied {
			t.Fatalf("%d bytes have become %d", len(in), len(out))
		}
		var root object
		decoder := json.NewDecoder(bytes.NewReader(out))
		decoder.UseNumber()
		if err := decoder.Decode(&root); err != nil || root["type"] != "object" || !is[object](root["properties"]) {
			t.Fatalf("no object: %v: %s", err, out)
		}
		for _, key := range []string{"anyOf", "oneOf", "allOf", "$ref", "enum", "not"} {
			if root[key] != nil {
				t.Fatalf("%s at the top: %s", key, out)
			}
		}
		checkNode(t, root, objectAt(root, "$defs"))
	}
}

func checkNode(t *testing.T, v any, defs object) {
	s, ok := v.(object)
	if !ok {
		t.Fatalf("the schema %v is no object", v)
	}
	if ref, ok := s["$ref"].(string); ok && defs[strings.TrimPrefix(ref, defsPrefix)] == nil {
		t.Fatalf("%s leads nowhere", ref)
	}
	if s["items"] != nil || slices.Contains(typesOf(s), "array") {
		checkNode(t, s["items"], defs)
	}
	for _, key := range []string{"properties", "$defs", "anyOf", "oneOf", "allOf", "prefixItems"} {
		for _, child := range objectAt(s, key) {
			checkNode(t, child, defs)
		}
		for _, child := range listAt(s, key) {
			checkNode(t, child, defs)
		}
	}
}
