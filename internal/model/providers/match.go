package providers

import (
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/model"
)

// A row of the table of quirks applies to an endpoint that meets all the conditions that it has.
type row struct {
	// at holds the services, of which one must serve the endpoint.
	at services
	// models holds words, of which the model's name must have one.
	models words
	// when tests the model's name, in lower case, for what words cannot say.
	when func(name string) bool
	set  func(*model.Quirks)
}

// A service is recognized by any one of its signs, so that it is also found
// under an id of the user's own, or behind a proxy.
type service struct {
	// packages are keys of Packages.
	packages []string
	// ids are looked for in the provider's id.
	ids words
	// hosts are looked for in the host and the path of the base URL, since a
	// gateway may name its upstream in the path.
	hosts words
}

type services []service

// words are in lower case. Each is found only where a word begins: "o1" is in
// "openai/o1-mini", and not in "solo1".
type words []string

// QuirksOf returns the quirks of the model name, as the provider with this package, id and address serves it.
func QuirksOf(pkg, provider, baseURL, name string) model.Quirks {
	provider = strings.ToLower(provider)
	name = strings.ToLower(name)
	var address string
	if u, err := url.Parse(baseURL); err == nil {
		address = strings.ToLower(u.Host + u.Path)
	}
	serves := func(s service) bool {
		return slices.Contains(s.packages, pkg) || s.ids.in(provider) || s.hosts.in(address)
	}
	var q model.Quirks
	for _, r := range quirks {
		isService := r.at == nil || slices.ContainsFunc(r.at, serves)
		isModel := (r.models == nil || r.models.in(name)) && (r.when == nil || r.when(name))
		if isService && isModel {
			r.set(&q)
		}
	}
	return q
}

// in reports whether s, which is in lower case, has one of the words.
func (ws words) in(s string) bool {
	for i := range len(s) {
		if i > 0 && isWordRune(rune(s[i-1])) {
			continue
		}
		if slices.ContainsFunc(ws, func(word string) bool { return strings.HasPrefix(s[i:], word) }) {
			return true
		}
	}
	return false
}

// isWordRune reports whether r can be part of a word in a lower-case name.
func isWordRune(r rune) bool { return (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') }
