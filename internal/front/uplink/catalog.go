package uplink

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/relay/wire"
)

const (
	// maxDescription, in characters, and maxAgents keep a catalogue within the relay's limit.
	maxDescription = 200
	maxAgents      = 64
)

var placeholder = regexp.MustCompile(`\$(?:ARGUMENTS|[1-9]\d?)`)

// profileOf returns a session and the profile of its directory. With no id, it returns the
// profile of the host's own directory.
func (u *uplink) profileOf(ctx context.Context, id string) (info session.Info, offered *profile.Profile, err error) {
	if id != "" {
		if info, _, err = u.owned(ctx, id); err != nil {
			return info, nil, err
		}
	}
	place := u.offer.At(info.User, cmp.Or(info.Directory, u.Directory))
	checkout, err := place.Open(ctx)
	if err != nil {
		return info, nil, err
	}
	defer checkout.Release()
	offered, err = place.Profile()
	return info, offered, err
}

func (u *uplink) listCommands(ctx context.Context, c *command) (wire.SlashCommands, error) {
	if c.SessionID == "" || !isBare(c.Data) {
		return wire.SlashCommands{}, errors.New("invalid list_commands request")
	}
	_, offered, err := u.profileOf(ctx, c.SessionID)
	if err != nil {
		return wire.SlashCommands{}, u.failure("failed to list commands", err)
	}
	list := []wire.SlashCommand{{Name: compact, Description: "Summarise the context", Hints: []string{}}}
	for _, command := range offered.Commands {
		if command.Name == compact {
			list[0] = slashCommandOf(command)
		} else if len(list) < wire.MaxSlashCommands {
			list = append(list, slashCommandOf(command))
		}
	}
	slices.SortFunc(list, func(a, b wire.SlashCommand) int { return cmp.Compare(a.Name, b.Name) })
	return wire.SlashCommands{ProtocolVersion: wire.Version, Commands: list}, nil
}

func slashCommandOf(c profile.Command) wire.SlashCommand {
	hints := append([]string{}, placeholder.FindAllString(c.Template, -1)...)
	slices.Sort(hints)
	out := wire.SlashCommand{
		Name:        c.Name,
		Description: wire.Clip(c.Description, maxDescription),
		Agent:       c.Agent,
		Source:      "command",
		Hints:       slices.Compact(hints),
		Subtask:     c.Subagent,
	}
	if c.Model != (session.ModelRef{}) {
		out.Model = c.Model.String()
	}
	return out
}

func (u *uplink) listModels(ctx context.Context, c *command) (wire.Models, error) {
	if !isBare(c.Data) {
		return wire.Models{}, errors.New("invalid list_models command")
	}
	info, offered, err := u.profileOf(ctx, c.SessionID)
	if err != nil {
		return wire.Models{}, u.failure("failed to list models", err)
	}
	out := wire.Models{
		ProtocolVersion: wire.Version,
		All:             []wire.Provider{},
		Default:         map[string]string{},
		Connected:       []string{},
		Failed:          []string{},
	}
	for _, a := range offered.Agents {
		if !a.Hidden && a.Mode != "subagent" && len(out.Agents) < maxAgents {
			out.Agents = append(out.Agents, wire.Agent{Name: a.ID, Description: wire.Clip(a.Description, maxDescription)})
		}
	}
	if c.SessionID != "" {
		if m := u.modelOf(ctx, info); m.ID != "" {
			out.CurrentModel = &wire.Selection{Model: wire.Model{ProviderID: m.Provider, ModelID: m.ID}, Variant: m.Variant}
		}
	}
	if m := cmp.Or(offered.Model, u.offer.Config.Model()); m.ID != "" {
		out.DefaultModel = &wire.Model{ProviderID: m.Provider, ModelID: m.ID}
	}
	addModels(&out, u.offer.Config.Providers(), u.offer.Config.Models())
	return out, nil
}

// addModels adds as many models as the relay's limit allows. models is sorted
// newest first, so the oldest are left out.
func addModels(out *wire.Models, providers []config.ProviderInfo, models []config.ModelInfo) {
	lists := map[string]map[string]wire.ModelInfo{}
	for _, p := range providers {
		lists[p.ID] = map[string]wire.ModelInfo{}
		out.All = append(out.All, wire.Provider{ID: p.ID, Name: p.Name, Models: lists[p.ID]})
		out.Connected = append(out.Connected, p.ID)
	}
	if m := out.DefaultModel; m != nil {
		out.Default[m.ProviderID] = m.ModelID
	}
	for _, m := range models {
		out.Default[m.Provider] = cmp.Or(out.Default[m.Provider], m.ID)
	}
	room := wire.MaxCatalogBytes - len(wire.JSON(out))
	for _, m := range models {
		info := wire.ModelInfo{ID: m.ID, ProviderID: m.Provider, Name: cmp.Or(m.Name, m.ID), Variants: map[string]struct{}{}}
		for _, variant := range m.Variants {
			info.Variants[variant] = struct{}{}
		}
		room -= len(wire.JSON(object{m.ID: info}))
		if room < 0 {
			out.Truncated = true
			return
		}
		if list := lists[m.Provider]; list != nil {
			list[m.ID] = info
		}
	}
}
