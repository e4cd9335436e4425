package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
	"github.com/troupe/troupe/internal/secret"
)

const unsupportedPackage = "Troupe speaks chat completions (the package " + providers.PackageCompatible +
	"), OpenAI's Responses (" + providers.PackageOpenAI + "), Anthropic's Messages (" + providers.PackageAnthropic +
	"), Gemini's generateContent (" + providers.PackageGoogle + ") and Bedrock's Converse (" + providers.PackageBedrock + ")"

// A template is a partly built endpoint. A provider's is refined by a model,
// and that by a variant. Templates share maps, so a change copies them first.
type template struct {
	model.Endpoint
	compatibility
	// pkg is empty unless the config names one.
	pkg string
	// known is the name that says which model this is. On the wire it may be a deployment's or an ARN.
	known string
	// settings are those of the provider's package, as in [providers.Package].
	settings map[string]string
	options  options
	// region and prefersChat are for the clouds that have a choice of them.
	region      string
	prefersChat bool
	// ceiling is how far MaxOutput may rise if the config does not set it.
	ceiling int
	body    map[string]any
}

// commonKeys returns t, overridden by the keys of n that both providers and models may have.
func (r *reader) commonKeys(n *node, t template) template {
	if pkg := n.get("package"); pkg != nil {
		t.pkg = providers.PackageName(r.strictText(pkg))
		if _, ok := providers.Packages[t.pkg]; !ok {
			r.warn(pkg, "not supported: %s", unsupportedPackage)
		}
		t.settings = providers.Packages[t.pkg].Settings
	}
	t = r.compatibility(r.object(n.get("compatibility")), t)
	settings := r.object(n.get("settings"))
	t.options = r.options(settings, t.options)
	r.text(settings.get("region"), &t.region)
	r.text(settings.get("location"), &t.region)
	r.boolean(settings.get("useCompletionUrls"), &t.prefersChat)
	t = r.packageSettings(settings, t)
	routing := r.object(settings.get("provider"))
	if routing != nil {
		// It says which of a gateway's upstream providers may get the prompt.
		t.body = overlay(t.body, map[string]any{"provider": r.value(routing)}).(map[string]any)
	}
	return r.request(n, t)
}

// packageSettings returns t with the fields that its package's own settings in n stand for.
func (r *reader) packageSettings(n *node, t template) template {
	for _, path := range slices.Sorted(maps.Keys(t.settings)) {
		setting := n
		for key := range strings.SplitSeq(path, ".") {
			setting = r.object(setting).get(key)
		}
		if setting != nil {
			t.body = overlay(t.body, nested(t.settings[path], r.value(setting))).(map[string]any)
		}
	}
	if keys := n.peek("gateway", "byok"); keys != nil {
		r.secrets.addFields(r.value(keys))
	}
	return t
}

// nested returns an object that has value at path.
func nested(path string, value any) map[string]any {
	key, rest, isNested := strings.Cut(path, ".")
	if isNested {
		value = nested(rest, value)
	}
	return map[string]any{key: value}
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// request returns t with the headers and the body of n.
func (r *reader) request(n *node, t template) template {
	headers := r.members(n.get("headers"))
	if len(headers) > 0 {
		inherited := t.Headers
		t.Headers = map[string]string{}
		maps.Copy(t.Headers, inherited)
		for _, header := range headers {
			r.header(header, t.Headers)
		}
	}
	body := r.object(n.get("body"))
	if body != nil {
		t.body = overlay(t.body, r.value(body)).(map[string]any)
	}
	return t
}

// header adds the header n to headers, and records it as a secret if it is a credential.
func (r *reader) header(n *node, headers map[string]string) {
	if !headerName.MatchString(n.key) {
		// The whole header, value and all, may have been written as its name.
		r.fail(n.parent, "the key on line %d is not a header's name", n.line)
	}
	v := r.expand(n)
	value := strings.TrimSpace(v.text)
	if strings.ContainsFunc(value, unicode.IsControl) {
		r.fail(n, "a header must not hold a line break or control character")
	}
	if secret.IsCredential(n.key) {
		r.secrets.addVars(r.getenv, v.vars...)
	}
	if v.unset != "" {
		r.warn(n, "not sent: the variable %q is not set", v.unset)
		return
	}
	r.secrets.addHeader(n.key, value)
	headers[textproto.CanonicalMIMEHeaderKey(n.key)] = value
}

// overlay returns over laid on base, objects key by key. It changes neither.
func overlay(base, over any) any {
	lower, _ := base.(map[string]any)
	upper, ok := over.(map[string]any)
	if !ok || lower == nil {
		return over
	}
	merged := maps.Clone(lower)
	for key, value := range upper {
		merged[key] = overlay(lower[key], value)
	}
	return merged
}

// endpoint completes t for ref.
func (t template) endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	e := t.Endpoint
	e.Ref = ref
	e.Name = cmp.Or(e.Name, ref.ID)
	e.MaxTokensField = cmp.Or(e.MaxTokensField, providers.Packages[t.pkg].MaxTokensField)
	e.Protocol = providers.Packages[t.pkg].Protocol
	if e.Protocol != model.Chat && e.Protocol != model.Responses && t.options.budget > 0 {
		// The limit counts the thinking, and must leave room for an answer.
		wanted := max(cmp.Or(e.MaxOutput, model.DefaultMaxOutput), t.options.budget+answerTokens)
		e.MaxOutput = min(wanted, cmp.Or(t.ceiling, e.MaxOutput, wanted))
		t.options.budget = min(t.options.budget, e.MaxOutput-1)
	}
	body := overlay(t.options.body(e.Protocol, e.Quirks), t.body).(map[string]any)
	if len(body) > 0 {
		e.Body = make(map[string]json.RawMessage, len(body))
	}
	for key, value := range body {
		raw, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("encoding body field %q: %w", key, err)
		}
		e.Body[key] = raw
	}
	return &e, nil
}
