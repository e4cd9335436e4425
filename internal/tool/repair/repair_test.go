package repair

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const everything = `{"type": "object", "properties": {
	"path": {"type": "string"},
	"text": {"type": "string"},
	"count": {"type": "integer"},
	"ratio": {"type": "number"},
	"dryRun": {"type": "boolean"},
	"caseSensitive": {"type": "boolean"},
	"format": {"enum": ["text", "html"]},
	"ids": {"type": "array", "items": {"type": "integer"}},
	"tags": {"type": "array", "items": {"type": "string"}},
	"pair": {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "boolean"}]},
	"point": {"$ref": "#/$defs/point"},
	"points": {"type": "array", "items": {"allOf": [{"$ref": "#/$defs/point"}]}},
	"maybe": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
	"either": {"type": ["integer", "string"]},
	"flag": {"oneOf": [{"type": "integer"}, {"type": "boolean"}]},
	"sizes": {"type": "object", "additionalProperties": {"type": "integer"}},
	"any": {}
}, "required": ["path"], "additionalProperties": false,
"$defs": {"point": {"properties": {"x": {"type": "integer"}, "next": {"$ref": "#/$defs/point"}}}}}`

var repairs = map[string]string{
	`{"count":"10","ratio":" 1.50 ","dryRun":"True"}`:    `{"count":10,"ratio":1.50,"dryRun":true}`,
	`{"count":10.0,"ids":[1e3,"2.0"],"dryRun":0}`:        `{"count":10,"ids":[1000,2],"dryRun":false}`,
	`{"count":"9007199254740993","any":1234567890123e9}`: `{"count":9007199254740993,"any":1234567890123e9}`,
	`{"count":18446744073709551615.0}`:                   `{"count":18446744073709551615}`,
	`{"text":1.10,"format":"HTML"}`:                      `{"text":"1.10","format":"html"}`,
	`{"ids":"[1, \"2\"]","point":"{\"x\":\"3\"}"}`:       `{"ids":[1,2],"point":{"x":3}}`,
	`{"ids":"7","tags":"a, b","points":{"X":"1"}}`:       `{"ids":[7],"tags":["a, b"],"points":[{"x":1}]}`,
	`{"tags":"['a', 'b']","pair":["1","true"]}`:          `{"tags":["a", "b"],"pair":[1,true]}`,
	`{"maybe":"5","sizes":{"a":"1"},"path":["a"]}`:       `{"maybe":5,"sizes":{"a":1},"path":"a"}`,
	`{"point":{"next":{"next":{"x":"1"}}}}`:              `{"point":{"next":{"next":{"x":1}}}}`,
	`{"count":null,"ratio":"","dryRun":{},"format":""}`:  `{}`,
	`{"other":null,"why":"a","maybe":null,"text":""}`:    `{"maybe":null,"text":""}`,

	`{"file_path":"a","dry_run":"true","-i":true}`: `{"path":"a","dryRun":true,"caseSensitive":false}`,
	`{"filePath":"a","path":"a","file":null}`:      `{"path":"a"}`,
	`{"count":"1","Count":1}`:                      `{"count":1}`,

	`"{\"path\":\"a\"}"`:                           `{"path":"a"}`,
	"```json\n{\"path\":\"a\"}\n```":               `{"path":"a"}`,
	`{"arguments":{"path":"a"}}`:                   `{"path":"a"}`,
	`{"input":"{\"file_path\":\"a\"}"}`:            `{"path":"a"}`,
	`{"name":"Demo","parameters":{"path":"a"}}`:    `{"path":"a"}`,
	`{}{"path":"a"}`:                               `{"path":"a"}`,
	`{"path":"a"}{"path":"a"}`:                     `{"path":"a"}`,
	`[{"input":{"arguments":{"path":"a"}}}]`:       `{"path":"a"}`,
	"{\"text\":\"a\n\tb\\n\"}":                     `{"text":"a\n\tb\n"}`,
	`{"text":"\d+ \"x\"","ids":[1,],}`:             `{"text":"\\d+ \"x\"","ids":[1]}`,
	`{'text': 'it\'s "a", True', dryRun: False}`:   `{"text": "it's \"a\", True", "dryRun": false}`,
	`{"text":"<a> & \u00e9","count":"1","x":[1 ]}`: `{"text":"<a> & \u00e9","count":1,"x":[1 ]}`,
}

var unrepaired = []string{
	` { "path" : "a", "count": 1, "ratio": 1.0, "either": "5", "any": "[1]", "tags": ["1"], "text": "null" } `,
	`{"count":"ten"}`, `{"count":"1.5"}`, `{"count":1.5}`, `{"count":"0x10"}`, `{"count":"010"}`, `{"count":"1e999999"}`,
	`{"ratio":"NaN"}`, `{"dryRun":"maybe"}`, `{"dryRun":2}`, `{"flag":"1"}`, `{"format":"pdf"}`, `{"path":null}`,
	`{"text":["a"]}`, `{"text":{"a":1}}`, `{"path":["a","b"]}`, `{"ids":"x"}`, `{"tags":"[\"a\", \"b"}`, `{"pair":1}`,
	`{"path":"a","file_path":"b"}`, `{"filePath":"a","file_path":"b"}`, `{"path":"a","path":"b"}`, `{"misspelt":true}`,
	`{"path":"a","input":{"path":"b"}}`, `{"name":"other","arguments":{"path":"a"}}`, `{"args":{"unknown":1}}`,
	``, `{"path":`, `{"path":"a`, `{"path":"a",`, `{"path":"a"`, `"{\"path\":\"a"`, "```json\n{\"path\":\"a\n```",
	`{"arguments":"{\"path\":\"a"}`, `{}{"path":"a`, `{"path":"a"}{"path":"b"}`, `[{"path":"a"},{"path":"b"}]`, `"a"`, `a`,
	`{"path":"C:\dir\new"}`, `{"text":"it\'s"}`, `{"text":"say "a" now"}`, `{"path":a}`,
}

func TestRepair(t *testing.T) {
	p := For("demo", []byte(everything))
	for text, want := range repairs {
		if got := p.Repair(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
	for _, text := range unrepaired {
		if got := p.Repair(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestTheSchemaDecides(t *testing.T) {
	texts := func(names ...string) string {
		properties := map[string]any{}
		for _, name := range names {
			properties[name] = map[string]string{"type": "string"}
		}
		text, _ := json.Marshal(map[string]any{"properties": properties})
		return string(text)
	}
	const (
		closed = `{"properties":{"note":{"type":"string"},"n":{"type":"integer"}},"additionalProperties":false}`
		union  = `{"anyOf":[{"properties":{"a":{"type":"integer"}},"required":["a"]},
			{"properties":{"b":{"type":"boolean"}},"required":["b"]}]}`
		timed = `{"properties":{"timeout":{"type":"number","maximum":120}}}`
	)
	for _, tc := range []struct{ tool, schema, text, want string }{
		{"a", closed, `{"note":"a","n":1,"explanation":"b"}`, `{"note":"a","n":1}`},
		{"a", closed, `{"note":"a","n":1,"where":"id = 7"}`, ""},
		{"a", closed, `{"note":"a","count":"two"}`, ""},
		{"a", closed, `{"note":"a","n":1,"simulate":true}`, ""},
		{"a", closed, `{"note":"a","n":1,"mode":"append"}`, ""},
		{"a", `{"properties":{},"additionalProperties":false}`, `{"arguments":{}}`, `{}`},
		{"a", union, `{"a":"1"}`, `{"a":1}`},
		{"a", union, `{"input":{"b":"true"}}`, `{"b":true}`},
		{"a", union, ``, ""},
		{"shell", timed, `{"timeout_seconds":"1.5"}`, `{"timeout":1500}`},
		{"shell", timed, `{"timeout_seconds":1e999}`, ""},
		{"shell", timed, `{"timeout":0}`, ""},
		{"webfetch", timed, `{"timeout":30000}`, `{"timeout":30}`},
		{"webfetch", timed, `{"timeoutMs":600000}`, `{"timeout":120}`},
		{"webfetch", timed, `{"timeout":"0"}`, `{}`},
		{"a", timed, `{"timeout":30000}`, ""},
		{"a", texts("file_path"), `{"path":"a"}`, `{"file_path":"a"}`},
		{"a", texts("path", "file"), `{"file_path":"a"}`, ""},
		{"a", texts("input"), `{"input":"{\"input\":\"a\"}"}`, ""},
		{"a", texts("id"), `{"name":"a"}`, ""},
		{"a", texts(), ``, `{}`},
		{"a", `{"type":"object"}`, `{"input":{}}`, ""},
		{"a", `{"properties":{"path":{}},"additionalProperties":true}`, `{"file":"a"}`, ""},
		{"a", `{"properties":{"a":{"$ref":"#/properties/a"}}}`, `{"a":"1"}`, ""},
		{"a", `not a schema`, `"{\"a\":\"1\"}"`, `{"a":"1"}`},
		{"skill", texts("id"), `{"name":"a"}`, `{"id":"a"}`},
		{"shell", texts("command"), `{"cmd":["bash","-lc","ls && pwd"]}`, `{"command":"ls && pwd"}`},
		{"shell", texts("command"), `{"command":["ls","pwd"]}`, ""},
		{"write", texts("path", "content"), `{"path":"a.json","content":{"a":1}}`, `{"path":"a.json","content":"{\n  \"a\": 1\n}\n"}`},
		{"write", texts("path", "content"), `{"path":"a.txt","content":["a"]}`, ""},
	} {
		if tc.want == "" {
			tc.want = tc.text
		}
		if got := For(tc.tool, []byte(tc.schema)).Repair(tc.text); got != tc.want {
			t.Errorf("%s with %s\n got %s\nwant %s", tc.text, tc.schema, got, tc.want)
		}
	}
}

func TestAlternativesThatMultiplyAreBounded(t *testing.T) {
	options := strings.Repeat(`{"$ref":"#/properties/a"},`, 20)
	p := For("a", fmt.Appendf(nil, `{"properties":{"a":{"anyOf":[%s{"type":"integer"}]}}}`, options))
	if got := p.Repair(`{"a":"1"}`); got != `{"a":"1"}` {
		t.Errorf("got %s", got)
	}
}

func TestDoubts(t *testing.T) {
	const input = `{"path":"a","file":"b","count":1,"count":2,"text":"a","Text":"a","dryRun":true,"append":false,"mode":"append"}`
	got := For("demo", []byte(everything)).Doubts([]byte(input))
	want := []string{
		`path: given twice with different values, as "path" and as "file"; send only one`,
		`count: given twice with different values, as "count" and as "count"; send only one`,
		`mode: the tool has no such option, so it has done nothing`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestName(t *testing.T) {
	tools := []string{"read", "write", "shell", "subagent", "webfetch", "Agent", "fs_write_file", "a_b", "a-b"}
	for name, want := range map[string]string{
		"Write": "write", "bash": "shell", "Bash\n": "shell", "functions.read": "read", "functions.read:0": "read",
		"default_api:read_file": "read", "read<|channel|>commentary": "read", "task": "subagent", "web_fetch": "webfetch",
		"mcp__fs__write_file": "fs_write_file", "Agent": "Agent", "agent": "Agent", "functions.a_b": "a_b",
		"AB": "AB", "write_file": "write_file", "Edit": "Edit", "other.read": "other.read", "reed": "reed", "": "",
	} {
		if got := Name(name, tools); got != want {
			t.Errorf("%q stands for %q, want %q", name, got, want)
		}
	}
}

func FuzzRepair(f *testing.F) {
	for text := range repairs {
		f.Add(everything, text)
	}
	for _, text := range unrepaired {
		f.Add(everything, text)
	}
	f.Fuzz(func(t *testing.T, schema, text string) {
		if !utf8.ValidString(text) {
			return
		}
		Name(text, []string{"read"})
		p := For("write", []byte(schema))
		got := p.Repair(text)
		if got != text && (got[0] != '{' || !json.Valid([]byte(got)) || !utf8.ValidString(got)) {
			t.Fatalf("%q is no object", got)
		}
		if !json.Valid([]byte(text)) || !strings.HasPrefix(text, "{") {
			return
		}
		p.Doubts([]byte(got))
		whole := strings.TrimSpace(text)
		if cut := whole[:1+len(schema)%(len(whole)-1)]; p.Repair(cut) != cut {
			t.Fatalf("the cut text %q became %q", cut, p.Repair(cut))
		}
	})
}
