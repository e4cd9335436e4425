package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/secret"
)

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Secrets returns the variables that hold providers' keys, and the keys and
// other credentials themselves, so that tools never inherit them. A value is
// never empty, but may be a placeholder as short as "x". The catalogue
// names some of the variables, so ask again when [Config.OnChange] reports a change,
// and when [Config.OnNewSecrets] does.
func (c *Config) Secrets() (envNames, values []string) {
	s := secrets{vars: slices.Clone(c.secrets.vars), values: slices.Clone(c.secrets.values)}
	reg := c.registry
	for _, entry := range reg.catalog().Providers() {
		for _, name := range reg.keyVars(entry) {
			if reg.getenv(name) != "" {
				s.addVars(reg.getenv, name)
			}
		}
	}
	reg.cloudSecrets(&s)
	slices.Sort(s.vars)
	slices.Sort(s.values)
	return slices.Compact(s.vars), slices.Compact(s.values)
}

// WithoutSecrets returns a config that gives the files which it reads none of the host's secret variables.
func (c *Config) WithoutSecrets() *Config {
	confined := *c
	confined.host.withholds = func(name string) bool {
		names, _ := c.Secrets()
		return secret.IsVariable(name) || slices.Contains(names, name)
	}
	return &confined
}

// secrets collects the credentials that a config holds or refers to.
type secrets struct {
	vars   []string // names of environment variables
	values []string
	files  []string
}

func (s *secrets) add(value string) {
	value = strings.TrimSpace(value)
	if value != "" {
		s.values = append(s.values, value)
	}
}

func (s *secrets) addVars(getenv func(string) string, names ...string) {
	for _, name := range names {
		s.vars = append(s.vars, name)
		s.add(getenv(name))
	}
}

func (s *secrets) addHeader(name, value string) {
	if secret.IsCredential(name) {
		s.add(value)
		_, afterScheme, _ := strings.Cut(value, " ")
		s.add(afterScheme)
	}
}

// addFields adds the credentials inside a field of a request, such as the keys that a gateway passes on.
func (s *secrets) addFields(value any) {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			if text, ok := member.(string); ok {
				s.addHeader(name, text)
			}
			s.addFields(member)
		}
	case []any:
		for _, item := range v {
			s.addFields(item)
		}
	}
}

func (s *secrets) addURL(address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	password, _ := u.User.Password()
	s.add(password)
	for name, values := range u.Query() {
		for _, value := range values {
			s.addHeader(name, value)
		}
	}
}
