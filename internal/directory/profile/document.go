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

type info struct {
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

func describe(l *config.Layer) info {
	v := info{
		Model: modelInfo(l.Model), DefaultAgent: l.DefaultAgent, Permissions: l.Rules,
		Agents: map[string]agentInfo{}, Instructions: l.Instructions, Skills: l.Skills,
	}
	for _, a := range l.Agents {
		v.Agents[a.ID] = agentInfo{modelInfo(a.Model), a.Mode, a.Color, a.Steps, a.Hidden, a.Disables()}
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

func encode(v info) json.RawMessage {
	data, _ := json.Marshal(v) // It holds only strings, integers and booleans.
	return data
}
