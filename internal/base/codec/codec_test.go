package codec

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

// The golden file may gain fields and types. Any other change to it is a new format.
var update = flag.Bool("update", false, "write testdata/records.golden")

// fill gives every field under v a value. Text is the field's own name, so the
// golden file also pins which field is stored under which key.
func fill(v reflect.Value, name string) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), v.Type().Field(i).Name)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name)
	case reflect.Slice:
		if v.Type() == reflect.TypeFor[json.RawMessage]() {
			v.SetBytes([]byte(`{"raw":"<&>"}`))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name)
	case reflect.String:
		v.SetString(name)
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(len(name)).Convert(v.Type()))
	}
}

func roundTrip(t *testing.T, data session.Data) string {
	t.Helper()
	want := session.Event{Time: 1767323045000, Data: data}
	record, err := Encode(want)
	if err != nil {
		t.Fatal(err)
	}
	text := string(record)
	got, err := Decode(record)
	clear(record) // Decode may keep no part of it.
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%s: %v\n%s", text, err, diff)
	}
	return text
}

func TestEveryTypeKeepsItsStoredForm(t *testing.T) {
	var records strings.Builder
	for _, zero := range Types() {
		roundTrip(t, zero)
		full := reflect.New(reflect.TypeOf(zero)).Elem()
		fill(full, "")
		records.WriteString(roundTrip(t, full.Interface().(session.Data)) + "\n")
	}
	const path = "testdata/records.golden"
	if *update {
		if err := os.WriteFile(path, []byte(records.String()), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(path)
	if diff := cmp.Diff(string(golden), records.String()); err != nil || diff != "" {
		t.Errorf("the stored form has changed (%v); if it has only grown, run with -update:\n%s", err, diff)
	}
}

func TestEveryEventTypeIsKnown(t *testing.T) {
	var declared, known []string
	paths, _ := filepath.Glob("../../../actors/session/*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Name.Name == "EventType" {
				declared = append(declared, f.Recv.List[0].Type.(*ast.Ident).Name)
			}
		}
	}
	for _, k := range kindByType {
		known = append(known, reflect.TypeOf(k.zero).Name())
	}
	slices.Sort(declared)
	slices.Sort(known)
	if diff := cmp.Diff(declared, known); diff != "" {
		t.Errorf("-declared +known:\n%s", diff)
	}
}

func TestAwkwardValuesSurvive(t *testing.T) {
	roundTrip(t, session.Titled{Title: " two  spaces\r\n\x00\"\\<&>\u2028é😀 "})
	roundTrip(t, session.Changed{Title: new(""), Rules: &[]session.Rule{}, Archived: new(false)})
}

func TestARecordThatIsNotUnderstoodIsRefused(t *testing.T) {
	for record, cause := range map[string]string{
		"":                        "no time",
		"part.ended soon {}":      "no time",
		"foretold 1 {}":           "unknown event type",
		"part.ended 1":            "decode part.ended",
		`part.ended 1 {"text":1}`: "decode part.ended",
	} {
		if _, err := Decode([]byte(record)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %s", record, err, cause)
		}
	}
}
