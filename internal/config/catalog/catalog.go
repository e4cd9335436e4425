// Package catalog keeps a copy of the models.dev catalogue: providers, and
// their models' limits, prices and capabilities.
//
// It guarantees that reading never touches the network and never fails: a
// missing or damaged copy is a nil Catalog, which acts as an empty one. Only
// [Cache.Fetch] dials out, and callers decide when. A Catalog is safe for
// concurrent use, and callers must not change what it returns.
package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// Catalog is one copy of the catalogue. Every method works on nil.
type Catalog struct {
	providers []*Provider // by id
	sum       string
	fetched   time.Time
}

// Provider is a service that hosts models.
type Provider struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Env names the environment variables that its SDK reads. One of them holds the API key.
	Env []string `json:"env,omitempty"`
	Route

	encoded []byte // the models as JSON, until Models decodes them
	once    sync.Once
	models  map[string]*Model
}

// Route says how to reach a provider or a model.
type Route struct {
	// Package names the npm package that speaks its protocol.
	Package string `json:"npm,omitempty"`
	// API is the base URL, unless it is the package's own.
	API string `json:"api,omitempty"`
	// Shape chooses between a package's "responses" and "completions".
	Shape string `json:"shape,omitempty"`
}

// Model is what the catalogue knows of a model.
type Model struct {
	Name     string `json:"name,omitempty"`
	Family   string `json:"family,omitempty"`
	Released string `json:"release_date,omitempty"`
	// Status is empty, "alpha", "beta" or "deprecated".
	Status string `json:"status,omitempty"`
	// Route overrides the provider's.
	Route Route `json:"provider,omitzero"`

	Tools      bool     `json:"tool_call,omitempty"`
	Reasoning  bool     `json:"reasoning,omitempty"`
	Controls   []Option `json:"reasoning_options,omitempty"`
	Modalities struct {
		Input  []string `json:"input"`
		Output []string `json:"output"`
	} `json:"modalities,omitzero"`

	// Temperature says whether the model takes one. It is nil if that is unknown.
	Temperature *bool       `json:"temperature,omitempty"`
	Interleaved Interleaved `json:"interleaved,omitempty"`

	// Limit is in tokens. Zero means unknown.
	Limit struct {
		Context int `json:"context,omitempty"`
		Input   int `json:"input,omitempty"`
		Output  int `json:"output,omitempty"`
	} `json:"limit,omitzero"`
	Cost *Cost `json:"cost,omitempty"`
}

// Interleaved names the field in which a model wants its reasoning back, or is empty.
type Interleaved string

// UnmarshalJSON reads a name, or an object with one. Any other value, such as true, names no field.
func (i *Interleaved) UnmarshalJSON(data []byte) error {
	value := gjson.ParseBytes(data)
	*i = Interleaved(cmp.Or(value.Str, value.Get("field").Str))
	return nil
}

// Option is a way to steer a model's reasoning.
type Option struct {
	// Type is "effort", with Values, "budget_tokens", with Min and Max, or "toggle".
	Type   string   `json:"type"`
	Values []string `json:"values,omitempty"`
	Min    int      `json:"min,omitempty"`
	Max    int      `json:"max,omitempty"`
}

// Cost is a base price, and the prices of long requests.
type Cost struct {
	Price
	Tiers []Tier `json:"tiers,omitempty"`
}

// Price is in US dollars per million tokens.
type Price struct {
	Input      float64  `json:"input,omitempty"`
	Output     float64  `json:"output,omitempty"`
	CacheRead  *float64 `json:"cache_read,omitempty"` // nil if it is unknown
	CacheWrite float64  `json:"cache_write,omitempty"`
}

// Tier is the price of a request with more than Above.Size tokens of input.
type Tier struct {
	Price
	Above struct {
		Size int `json:"size"`
	} `json:"tier"`
}

// Providers returns every provider, in the order of their ids.
func (c *Catalog) Providers() []*Provider {
	if c == nil {
		return nil
	}
	return c.providers
}

// Provider returns the provider id, or nil.
func (c *Catalog) Provider(id string) *Provider {
	compare := func(p *Provider, id string) int { return cmp.Compare(p.ID, id) }
	i, found := slices.BinarySearchFunc(c.Providers(), id, compare)
	if !found {
		return nil
	}
	return c.providers[i]
}

// Fresh reports whether c was fetched within the last day.
func (c *Catalog) Fresh() bool { return c != nil && time.Since(c.fetched).Abs() < maxAge }

// Equal reports whether c and other have the same content.
func (c *Catalog) Equal(other *Catalog) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.sum == other.sum
}

// Models returns p's models by id, and none for a nil p. They are decoded on
// first use, since most users need one provider of hundreds.
func (p *Provider) Models() map[string]*Model {
	if p == nil {
		return nil
	}
	p.once.Do(func() {
		if err := json.Unmarshal(p.encoded, &p.models); err != nil {
			p.models = nil
		}
	})
	return p.models
}
