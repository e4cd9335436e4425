package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

const (
	maxPrice  = 1_000_000
	maxTokens = 1_000_000_000
)

// maxModelID is checked separately, because a repeat count this large would make
// the modelID pattern take 20 ms to compile.
const maxModelID = 256

// An id must fit in the "provider/model#variant" form, and be safe to print in a terminal.
var (
	providerID = regexp.MustCompile(`^[\w.-]{1,128}$`)
	modelID    = regexp.MustCompile(`^[^#\pC]+$`)
)

// reduce turns the published catalogue into the lines of the saved file. It skips
// invalid entries, so that one bad entry does not make the whole catalogue unusable.
func reduce(published []byte) ([]byte, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(published, &entries); err != nil {
		return nil, fmt.Errorf("it is not a JSON object: %w", err)
	}
	var providers []*Provider
	lines := []any{nil} // The first line is filled in below, with the providers.
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		var entry struct {
			Provider
			Models map[string]json.RawMessage `json:"models"`
		}
		if err := json.Unmarshal(entries[id], &entry); err != nil || !providerID.MatchString(id) {
			continue
		}
		if models := reduceModels(entry.Models); len(models) > 0 {
			entry.ID = id
			providers = append(providers, &entry.Provider)
			lines = append(lines, models)
		}
	}
	if len(providers) == 0 {
		return nil, errors.New("it lists no models")
	}
	lines[0] = providers
	var out bytes.Buffer
	for _, line := range lines {
		if err := json.NewEncoder(&out).Encode(line); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

func reduceModels(entries map[string]json.RawMessage) map[string]*Model {
	models := map[string]*Model{}
	for id, raw := range entries {
		if len(id) > maxModelID || !modelID.MatchString(id) {
			continue
		}
		var m *Model
		if err := json.Unmarshal(raw, &m); err != nil {
			continue
		}
		if m != nil && m.valid() {
			models[id] = m
		}
	}
	return models
}

// valid reports whether m's limits and prices are in range.
func (m *Model) valid() bool {
	l := m.Limit
	if min(l.Context, l.Input, l.Output) < 0 || max(l.Context, l.Input, l.Output) > maxTokens {
		return false
	}
	if m.Cost == nil {
		return true
	}
	for _, tier := range m.Cost.Tiers {
		if !tier.valid() {
			return false
		}
	}
	return m.Cost.valid()
}

func (p Price) valid() bool {
	cacheRead := *cmp.Or(p.CacheRead, new(0.0))
	lowest := min(p.Input, p.Output, cacheRead, p.CacheWrite)
	highest := max(p.Input, p.Output, cacheRead, p.CacheWrite)
	return lowest >= 0 && highest <= maxPrice
}
