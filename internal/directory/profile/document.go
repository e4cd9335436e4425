package profile

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
)

// Document is a config file as clients may see it.
type Document struct {
	// Path is "" for a host without a config file.
	Path string
	// JSON is an object in the shape of OpenCode's config. It has only keys
	// that hold no secret: no provider, server, request, prompt or template.
	JSON json.RawMessage
}

// documentInfo is the content of [Document.JSON].
type documentInfo struct {
	Model        modelInfo            `json:"model,omitzero"`
	DefaultAgent string               `json:"default_agent,omitempty"`
	Permissions  []session.Rule       `json:"permissions,omitempty"`
	Agents       map[string]agentInfo `json:"agents,omitempty"`
	Instructions []string             `json:"instructions,omitempty"`
	Skills       []string             `json:"skills,omitempty"`
	Snapshots    *bool                `json:"snapshots,omitempty"`
	Compaction   map[string]bool      `json:"compaction,omitempty"`
}

type modelInfo struct {
	Provider string `json:"providerID"`
	ID       string `json:"model"`
	Variant  string `json:"variant,omitempty"`
}

type agentInfo struct {
	Model    modelInfo `json:"model,omitzero"`
	Mode     string    `json:"mode,omitempty"`
	Color    string    `json:"color,omitempty"`
	Steps    int       `json:"steps,omitempty"`
	Hidden   *bool     `json:"hidden,omitempty"`
	Disabled bool      `json:"disabled,omitempty"`
}

// describe returns the parts of l that clients may see.
func describe(l *config.Layer) documentInfo {
	v := documentInfo{
		Model:        modelInfo(l.Model),
		DefaultAgent: l.DefaultAgent,
		Permissions:  l.Rules,
		Agents:       map[string]agentInfo{},
		Instructions: l.Instructions,
		Skills:       l.Skills,
	}
	for _, a := range l.Agents {
		v.Agents[a.ID] = agentInfo{
			Model:    modelInfo(a.Model),
			Mode:     a.Mode,
			Color:    a.Color,
			Steps:    a.Steps,
			Hidden:   a.Hidden,
			Disabled: a.Disables(),
		}
	}
	return v
}

func hostDocument(cfg *config.Config) Document {
	l := cfg.Layer()
	v := describe(l)
	if !cfg.Snapshots {
		v.Snapshots = new(false)
	}
	if !cfg.Compaction.Auto {
		v.Compaction = map[string]bool{"auto": false}
	}
	return Document{Path: l.Path, JSON: encode(v)}
}

func encode(v documentInfo) json.RawMessage {
	data, _ := json.Marshal(v) // It holds only strings, integers and booleans.
	return data
}
