package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/front/protocol"
)

// bodyField is the field of an input that takes the request's JSON. If it is a
// pointer, the body may be empty.
const bodyField = "Body"

// param is a field of an input that is tagged with where it comes from:
//
//	path:"name", query:"name" or header:"Name"
//
// It is a string, a bool, an unsigned number, a pointer to one of those (nil if
// absent), or a list of strings. Further tags: prefix, which a string must begin
// with; enum, its values with commas between; min and max for a number; and doc.
type param struct {
	reflect.StructField
	in   string // "path", "query" or "header"
	name string
}

var kindOfSource = map[string]string{
	"path":   protocol.KindParams,
	"query":  protocol.KindQuery,
	"header": protocol.KindHeaders,
}

func paramsOf(input reflect.Type) []param {
	var params []param
	for _, f := range reflect.VisibleFields(input) {
		for in := range kindOfSource {
			if name := f.Tag.Get(in); name != "" {
				params = append(params, param{StructField: f, in: in, name: name})
			}
		}
	}
	return params
}

// bind fills a route's input from r.
func bind(r *http.Request, params []param, input reflect.Value) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid(protocol.KindQuery, "Expected a valid query: "+err.Error())
	}
	for _, p := range params {
		if values := p.values(r, query); len(values) > 0 {
			if err := p.set(input.FieldByIndex(p.Index), values); err != nil {
				return invalidAt(kindOfSource[p.in], "Expected "+err.Error(), fmt.Sprintf("[%q]", p.name))
			}
		}
	}
	if field := input.FieldByName(bodyField); field.IsValid() {
		return decodeBody(bodyOf(r).text, field)
	}
	return nil
}

func (p param) values(r *http.Request, query url.Values) []string {
	switch {
	case p.in == "path":
		return []string{r.PathValue(p.name)}
	case p.in == "query":
		return query[p.name]
	case r.Header.Get(p.name) != "":
		return r.Header.Values(p.name)
	}
	return nil
}

// set stores values in v. Its error says what was expected.
func (p param) set(v reflect.Value, values []string) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.ValueOf(strings.Split(strings.Join(values, ","), ",")))
		return nil
	}
	if len(values) > 1 {
		return fmt.Errorf("one value, got %d", len(values))
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	text := values[0]
	switch {
	case v.CanUint():
		return p.setNumber(v, text)
	case v.Kind() == reflect.Bool:
		if text != "true" && text != "false" {
			return fmt.Errorf("true or false, got %.100q", text)
		}
		v.SetBool(text == "true")
	case !strings.HasPrefix(text, p.Tag.Get("prefix")):
		return fmt.Errorf("a string starting with %q", p.Tag.Get("prefix"))
	case p.enum() != nil && !slices.Contains(p.enum(), text):
		return fmt.Errorf("one of %s, got %.100q", strings.Join(p.enum(), ", "), text)
	default:
		v.SetString(text)
	}
	return nil
}

func (p param) setNumber(v reflect.Value, text string) error {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return fmt.Errorf("a whole number that is not negative, got %.100q", text)
	}
	if low, ok := p.limit("min"); ok && n < low {
		return fmt.Errorf("a value greater than or equal to %d", low)
	}
	if high, ok := p.limit("max"); ok && n > high {
		return fmt.Errorf("a value less than or equal to %d", high)
	}
	v.SetUint(n)
	return nil
}

func (p param) limit(tag string) (uint64, bool) {
	n, err := strconv.ParseUint(p.Tag.Get(tag), 10, 64)
	return n, err == nil
}

func (p param) enum() []string {
	if values := p.Tag.Get("enum"); values != "" {
		return strings.Split(values, ",")
	}
	return nil
}
