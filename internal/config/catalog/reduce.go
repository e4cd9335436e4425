package catalog

import (
	"bytes"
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

// maxModelID is checked apart: as a count in modelID, it would take 20 ms to compile.
const maxModelID = 256

// An id must survive the "provider/model#variant" form, and a terminal.
var (
	providerID = regexp.MustCompile(`^[\w.-]{1,128}$`)
	modelID    = regexp.MustCompile(`^[^#\pC]+$`)
)

// reduce turns the published catalogue into the lines that are kept. An entry
// that makes no sense is left out, so that it cannot cost users the rest.
func reduce(published []byte) ([]byte, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(published, &entries); err != nil {
		return nil, fmt.Errorf("it is not a JSON object: %w", err)
	}
	var providers []*Provider
	lines := []any{nil}
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		var entry struct {
			Provider
			Models map[string]json.RawMessage `json:"models"`
		}
		if json.Unmarshal(entries[id], &entry) != nil || !providerID.MatchString(id) {
			continue
		}
		if models := reduceModels(entry.Models); len(models) > 0 {
			entry.ID = id
			providers, lines = append(providers, &entry.Provider), append(lines, models)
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
		var m *Model
		if json.Unmarshal(raw, &m) == nil && m != nil && len(id) <= maxModelID && modelID.MatchString(id) && m.sane() {
			models[id] = m
		}
	}
	return models
}

func (m *Model) sane() bool {
	l := m.Limit
	if min(l.Context, l.Input, l.Output) < 0 || max(l.Context, l.Input, l.Output) > maxTokens {
		return false
	}
	return m.Cost == nil || m.Cost.sane() && !slices.ContainsFunc(m.Cost.Tiers, func(t Tier) bool { return !t.sane() })
}

func (p Price) sane() bool {
	return min(p.Input, p.Output, p.CacheRead, p.CacheWrite) >= 0 && max(p.Input, p.Output, p.CacheRead, p.CacheWrite) <= maxPrice
}
