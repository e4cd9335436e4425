package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// maxNesting bounds the objects and arrays that are open at once in a body.
	maxNesting = 64
	// maxEntries limits each decoded list and map, because a short entry takes far more memory
	// decoded than as text.
	maxEntries = 4096
	// maxUntypedBytes does the same for a value that may be of any type.
	maxUntypedBytes = 1 << 20
)

var (
	rawMessage = reflect.TypeFor[json.RawMessage]()
	rawValue   = reflect.TypeFor[protocol.Value]()
	taskList   = reflect.TypeFor[[]session.NewTask]()
	// strictTypes refuse an unknown key: a misspelt limit would otherwise mean no limit.
	strictTypes = []reflect.Type{
		reflect.TypeFor[session.Budget](), reflect.TypeFor[session.NewTask](), reflect.TypeFor[session.NewBatch](),
		reflect.TypeFor[protocol.NewUser](), reflect.TypeFor[protocol.UserChange](), reflect.TypeFor[protocol.UserLimits](),
		reflect.TypeFor[protocol.NewToken](),
	}
)

func decodeBody(body []byte, into reflect.Value) error {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	switch {
	case into.Kind() == reflect.Pointer && (len(body) == 0 || string(body) == "null"):
		return nil
	case len(body) == 0:
		return invalid(protocol.KindPayload, "Expected a JSON body, and there is none")
	case tooDeep(body, maxNesting):
		return invalid(protocol.KindPayload, fmt.Sprintf("The body is nested more than %d deep", maxNesting))
	case !utf8.Valid(body):
		return invalid(protocol.KindPayload, "Expected a valid JSON body: it is not UTF-8")
	case !json.Valid(body):
		return invalid(protocol.KindPayload, "Expected a valid JSON body: "+json.Unmarshal(body, new(none)).Error())
	}
	return decode(gjson.ParseBytes(body), into, "")
}

// tooDeep reports whether the JSON in text nests more than limit objects and arrays.
func tooDeep(text []byte, limit int) bool {
	depth := 0
	quoted := false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++ // Skip the escaped character.
		case quoted: // Brackets inside a string do not count.
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}

// decode is json.Unmarshal by the protocol's rules: keys match in their exact
// case, null is the same as absent, fields that are not optional are required,
// and an error has the path to its cause. Raw JSON must be an object.
func decode(from gjson.Result, into reflect.Value, path string) error {
	t := into.Type()
	switch {
	case t.Kind() == reflect.Pointer:
		into.Set(reflect.New(t.Elem()))
		return decode(from, into.Elem(), path)
	case t.Kind() != reflect.Interface && t != rawValue && jsonTypeOf(t) != jsonType(from):
		return invalidAt(protocol.KindPayload, fmt.Sprintf("Expected %s, got %s", jsonTypeOf(t), jsonType(from)), path)
	case t == rawMessage || t == rawValue:
		into.SetBytes([]byte(from.Raw))
		return nil
	case t.Kind() == reflect.String && !strings.Contains(from.Raw, `\`):
		into.SetString(strings.Clone(from.Str)) // This saves a copy of each attachment.
		return nil
	case t.Kind() == reflect.Struct:
		return decodeStruct(from, into, path)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return decodeEntries(from, into, path)
	case t.Kind() == reflect.Interface && len(from.Raw) > maxUntypedBytes:
		return invalidAt(protocol.KindPayload, fmt.Sprintf("Expected at most %d bytes", maxUntypedBytes), path)
	}
	if err := json.Unmarshal([]byte(from.Raw), into.Addr().Interface()); err != nil {
		return invalidAt(protocol.KindPayload, fmt.Sprintf("Expected a whole number in range, got %.40s", from.Raw), path)
	}
	return nil
}

func decodeStruct(from gjson.Result, into reflect.Value, path string) error {
	fields := jsonFields(into.Type())
	values := make([]gjson.Result, len(fields))
	for key, value := range from.ForEach {
		if i := slices.IndexFunc(fields, func(f jsonField) bool { return f.name == key.Str }); i >= 0 {
			values[i] = value
		} else if slices.Contains(strictTypes, into.Type()) {
			names := each(fields, func(f jsonField) string { return f.name })
			last := len(names) - 1
			message := fmt.Sprintf("Expected %s or %s, got %.40q", strings.Join(names[:last], ", "), names[last], key.Str)
			return invalidAt(protocol.KindPayload, message, path)
		}
	}
	for i, f := range fields {
		at := path + `["` + f.name + `"]`
		if values[i].Type != gjson.Null {
			if err := decode(values[i], into.FieldByIndex(f.Index), at); err != nil {
				return err
			}
		} else if !f.optional {
			return invalidAt(protocol.KindPayload, "Missing key", at)
		}
	}
	return nil
}

func decodeEntries(from gjson.Result, into reflect.Value, path string) error {
	t := into.Type()
	n := 0
	limit := maxEntries
	if t == taskList {
		limit = session.MaxBatchTasks
	}
	if t.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(t))
	} else {
		into.Set(reflect.MakeSlice(t, 0, 0))
	}
	for key, value := range from.ForEach {
		n++
		if n > limit {
			return invalidAt(protocol.KindPayload, fmt.Sprintf("Expected at most %d entries", limit), path)
		}
		entry := reflect.New(t.Elem()).Elem()
		if t.Kind() == reflect.Slice {
			if err := decode(value, entry, fmt.Sprintf("%s[%d]", path, n-1)); err != nil {
				return err
			}
			into.Set(reflect.Append(into, entry))
		} else if value.Type != gjson.Null {
			if err := decode(value, entry, fmt.Sprintf("%s[%.100q]", path, key.Str)); err != nil {
				return err
			}
			into.SetMapIndex(reflect.ValueOf(key.Str), entry)
		}
	}
	return nil
}

type jsonField struct {
	reflect.StructField
	name     string
	optional bool
}

// knownFields caches the result of jsonFields, by type.
var knownFields sync.Map

func jsonFields(t reflect.Type) []jsonField {
	if known, ok := knownFields.Load(t); ok {
		return known.([]jsonField)
	}
	var fields []jsonField
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonField{StructField: f, name: name, optional: strings.Contains(options, "omit")})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

func jsonTypeOf(t reflect.Type) string {
	switch k := t.Kind(); {
	case t == rawMessage || k == reflect.Struct || k == reflect.Map:
		return "object"
	case k == reflect.Slice:
		return "array"
	case k == reflect.String:
		return "string"
	case k == reflect.Bool:
		return "boolean"
	}
	return "number"
}

func jsonType(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "object"
	case v.IsArray():
		return "array"
	case v.IsBool():
		return "boolean"
	}
	return strings.ToLower(v.Type.String())
}
