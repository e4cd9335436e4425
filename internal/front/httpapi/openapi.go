package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

type object = map[string]any

// enums lists the values of the string types that take no others.
var enums = map[reflect.Type][]any{
	reflect.TypeFor[session.Delivery]():   {session.Steer, session.Queue},
	reflect.TypeFor[session.Effect]():     {session.Allow, session.Deny, session.Ask},
	reflect.TypeFor[session.Decision]():   {session.Once, session.Always, session.Reject},
	reflect.TypeFor[session.Outcome]():    {session.Succeeded, session.Failed, session.Interrupted},
	reflect.TypeFor[session.Unattended](): {session.RejectRequests, session.ApproveRequests, session.AwaitPerson},
	reflect.TypeFor[session.BatchState](): {session.BatchRunning, session.BatchStopped, session.BatchEnded},
	reflect.TypeFor[session.TaskState](): {
		session.TaskQueued, session.TaskPreparing, session.TaskRunning, session.TaskFinishing, session.TaskEnded,
	},
	reflect.TypeFor[session.State](): {
		session.Idle, session.Running, session.Waiting, session.Cancelling, session.Unknown, session.Quarantined,
	},
}

// openAPI returns the OpenAPI 3.1 document of the route table.
func openAPI() ([]byte, error) {
	c := components{schemas: jsonschema.Definitions{}, types: map[string]reflect.Type{}}
	paths := map[string]object{}
	for _, rt := range routes() {
		method, path, _ := strings.Cut(strings.ReplaceAll(rt.pattern, "...}", "}"), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = c.operation(rt)
	}
	failure := object{
		"description": "A failure; _tag says which.",
		"content":     c.content("application/json", reflect.TypeFor[protocol.Error]()),
	}
	c.allowNulls()
	text, err := json.MarshalIndent(object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Troupe", "version": protocol.Version},
		"security": []object{{"basic": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         c.schemas,
			"responses":       object{"Error": failure},
			"securitySchemes": object{"basic": object{"type": "http", "scheme": "basic"}},
		},
	}, "", "  ")
	return append(bytes.ReplaceAll(text, []byte(`"#/$defs/`), []byte(`"#/components/schemas/`)), '\n'), err
}

// components collects the named types that the operations refer to.
type components struct {
	schemas jsonschema.Definitions
	types   map[string]reflect.Type
}

func (c components) operation(rt route) object {
	responses := object{"default": object{"$ref": "#/components/responses/Error"}}
	switch {
	case rt.streams:
		responses["200"] = object{
			"description": "Server-sent events, each with this as its data.",
			"content":     c.content("text/event-stream", rt.out),
		}
	case rt.download:
		responses["200"] = object{"description": "The file.", "content": object{"*/*": object{}}}
	case rt.out != nil:
		responses["200"] = object{"description": "Success.", "content": c.content("application/json", rt.out)}
	case rt.page:
		responses["200"] = object{"description": "A page.", "content": object{"text/html": object{}}}
	default:
		responses["204"] = object{"description": "Done."}
	}
	if rt.page {
		responses["302"] = object{"description": "Sends a browser on."}
	}
	op := object{"operationId": rt.id, "summary": rt.summary, "x-troupe-access": rt.rule, "responses": responses}
	if params := paramsOf(rt.in); len(params) > 0 {
		op["parameters"] = each(params, c.parameter)
	}
	if body, ok := rt.in.FieldByName(bodyField); ok {
		op["requestBody"] = object{
			"required": body.Type.Kind() != reflect.Pointer,
			"content":  c.content("application/json", body.Type),
		}
	}
	if rt.rule == anyone {
		op["security"] = []object{}
	}
	return op
}

func (c components) parameter(p param) object {
	schema := c.schema(p.Type)
	schema.Minimum = json.Number(p.Tag.Get("min"))
	schema.Maximum = json.Number(p.Tag.Get("max"))
	schema.Enum = each(p.enum(), func(value string) any { return value })
	if prefix := p.Tag.Get("prefix"); prefix != "" {
		schema.Pattern = "^" + prefix
	}
	parameter := object{"name": p.name, "in": p.in, "required": p.in == "path", "schema": schema}
	if doc := p.Tag.Get("doc"); doc != "" {
		parameter["description"] = doc
	}
	return parameter
}

func (c components) content(mediaType string, t reflect.Type) object {
	return object{mediaType: object{"schema": c.schema(t)}}
}

func (c components) schema(t reflect.Type) *jsonschema.Schema {
	reflector := jsonschema.Reflector{
		Anonymous:                 true,
		AllowAdditionalProperties: true,
		Namer:                     c.name,
		Mapper:                    specialSchema,
	}
	schema := reflector.ReflectFromType(t)
	maps.Copy(c.schemas, schema.Definitions)
	schema.Version = ""
	schema.Definitions = nil
	return schema
}

func specialSchema(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == rawMessage:
		return &jsonschema.Schema{Type: "object"}
	case t == rawValue:
		return &jsonschema.Schema{}
	case enums[t] != nil:
		return &jsonschema.Schema{Type: "string", Enum: enums[t]}
	}
	return nil
}

// importPath matches the folders before a package's name, in the name of a generic type.
var importPath = regexp.MustCompile(`[\w./-]*/`)

// schemaWords replaces the Go packages and the Go syntax in a type's name.
var schemaWords = strings.NewReplacer(
	"protocol.", "",
	"session.", "Troupe",
	"port.", "Host",
	"backup.", "Backup",
	"mcp.", "MCP",
	"map[string]interface {}", "Object",
	"map[string]", "Map",
	"[]", "List",
	"*", "Optional",
	"[", "",
	"]", "",
)

// name returns the name of a type's schema. For example, protocol.Data[[]session.Item]
// becomes DataListTroupeItem.
func (c components) name(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	name := schemaWords.Replace(importPath.ReplaceAllString(t.String(), ""))
	if other, taken := c.types[name]; taken && other != t {
		panic(fmt.Sprintf("api: %v and %v are both named %s", t, other, name))
	}
	c.types[name] = t
	return name
}

// allowNulls marks the pointers that are sent even when they are nil.
func (c components) allowNulls() {
	for name, schema := range c.schemas {
		if c.types[name].Kind() != reflect.Struct {
			continue
		}
		for _, f := range jsonFields(c.types[name]) {
			if f.Type.Kind() == reflect.Pointer && !f.optional {
				valueOrNull := []*jsonschema.Schema{schema.Properties.Value(f.name), {Type: "null"}}
				schema.Properties.Set(f.name, &jsonschema.Schema{AnyOf: valueOrNull})
			}
		}
	}
}
