package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/attachment"
	"github.com/troupe/troupe/plugin"
)

// maxReferences bounds the agents and skills that one prompt names.
const maxReferences = 64

// PrepareStatus says how a preparation has ended.
type PrepareStatus int

// The ways in which a preparation ends without an error.
const (
	// Ready means that the prompt can be admitted.
	Ready PrepareStatus = iota + 1
	// HasEffects means that a slash command must have its start journaled, and then be
	// prepared again as started. It has done nothing yet.
	HasEffects
	// CommandRan means that a plugin's command has succeeded. There is nothing to admit.
	CommandRan
	// ConditionRan means that [Runtime.Check] has an answer. There is nothing to admit.
	ConditionRan
)

// Prepared is the result of [Runtime.Prepare].
type Prepared struct {
	Status PrepareStatus
	// Prompt is what to admit if Ready, and Switch the agent and model that its command selects.
	Prompt op.Prompt
	Switch lifecycle.Switch
	// Template says that the command which HasEffects is a template, and not a plugin's.
	Template bool
	// Checked is the answer if ConditionRan.
	Checked op.Checked
}

// NeedsPreparing reports whether a prompt must go through [Runtime.Prepare] before it is
// admitted. It touches no file and does not block.
func (rt *Runtime) NeedsPreparing(info *session.Info, p op.Prompt) bool {
	if needsWorkspace(p) || store.Bulky(p.Input) {
		return true
	}
	return p.Kind == session.PromptItem && rt.options.Resolve(info).Place.MayHook((*plugin.SessionPrompt)(nil))
}

func needsWorkspace(p op.Prompt) bool {
	return namesEntries(p) || p.Kind == session.MoveItem || len(p.Input.Files) > 0
}

// namesEntries reports whether a prompt names a command, an agent or a skill.
func namesEntries(p op.Prompt) bool {
	return p.Command != "" || len(p.Input.Agents) > 0 || len(p.Input.Skills) > 0
}

// preparation is all that a prompt needs before it can be admitted.
type preparation struct {
	runner
	op.Prompt
	// started says that the start of the prompt's command is journaled, so it may have effects.
	started bool
	tree    exec.Tree

	plugins  *plugins.Location
	selected lifecycle.Switch
	// images are the directory's limits. They are set whenever the prompt has files.
	images media.Limits
}

// Prepare expands a prompt's slash command, runs its hooks, reads its attachments and stores
// what is large as blobs. started says that its command's start is journaled. A template's
// shell commands run in tree. An error refuses the prompt, and is meant for its sender.
func (rt *Runtime) Prepare(
	ctx context.Context, scope Scope, prompt op.Prompt, started bool, tree exec.Tree,
) (Prepared, error) {
	p := &preparation{runner: rt.newRunner(scope), Prompt: prompt, started: started, tree: tree}
	if p.Kind == session.MoveItem {
		return p.prepareMove(ctx)
	}
	if !needsWorkspace(p.Prompt) && !p.Place.MayHavePlugins() {
		return p.attach(ctx) // The turn waits for a checkout that has left the disk, and the sender does not.
	}
	if err := p.open(ctx); err != nil {
		return Prepared{}, err
	}
	prepared, err := p.run(ctx)
	if started && p.checkout != nil {
		if _, unsaved := p.save(ctx); unsaved != nil && err == nil {
			return Prepared{}, fmt.Errorf("%w: the command %s has run, but %w: %s", session.ErrUnavailable, p.Command, ErrUnsaved, unsaved.Error())
		}
	}
	return prepared, err
}

func (p *preparation) run(ctx context.Context) (Prepared, error) {
	var err error
	p.plugins, err = p.Place.Plugins(ctx)
	if err != nil {
		return Prepared{}, err
	}
	if p.plugins == nil && !needsWorkspace(p.Prompt) {
		// If the directory cannot be read, the turn says so, and the prompt is kept.
		return p.attach(ctx)
	}
	catalog, err := p.Place.Catalog()
	if err != nil {
		return Prepared{}, err
	}
	if err := catalog.Profile.Err(); err != nil && namesEntries(p.Prompt) {
		return Prepared{}, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	p.images = catalog.Profile.Ceilings.Images
	if catalog.Executes(p.Command) {
		return p.runPluginCommand(ctx, catalog)
	}
	if p.Command != "" {
		err := p.expandTemplate(ctx, catalog.Profile)
		if errors.Is(err, errNotStarted) {
			return Prepared{Status: HasEffects, Template: true}, nil
		}
		if err != nil {
			return Prepared{}, err
		}
	}
	if err := p.runPromptHook(ctx); err != nil {
		return Prepared{}, err
	}
	if err := p.resolveReferences(catalog.Profile); err != nil {
		return Prepared{}, err
	}
	return p.attach(ctx)
}

// prepareMove locates the directory that the session is to move to.
func (p *preparation) prepareMove(ctx context.Context) (Prepared, error) {
	there := p.State.Info
	there.Directory = p.Input.Text
	place := p.Resolve(&there).Place
	to, err := place.Find(ctx)
	if errors.Is(err, port.ErrMoved) {
		to, err = place.Locate(ctx) // Only its home could look for the folder, so the next turn does.
	}
	if err != nil {
		return Prepared{}, err
	}
	p.Input = session.Input{Move: &session.Location{Directory: to.Directory, Project: to.Project, Subpath: to.Subpath}}
	return p.attach(ctx)
}

// runPromptHook lets plugins change a user's prompt. The digest stays that of the prompt
// as it was sent, so a retry finds the admission and runs no hook.
func (p *preparation) runPromptHook(ctx context.Context) error {
	if p.Kind != session.PromptItem || !p.plugins.Has((*plugin.SessionPrompt)(nil)) {
		return nil
	}
	e := &plugin.SessionPrompt{
		SessionID: p.Owner.Session,
		MessageID: p.Item,
		Prompt:    hooks.PromptOf(p.Input),
		Metadata:  bytes.Clone(p.Input.Metadata),
		Delivery:  p.Delivery,
	}
	if err := p.plugins.Run(ctx, "", e); err != nil {
		return err
	}
	if err := checkHookedPrompt(e, p.Config.Limits.RequestBytes); err != nil {
		p.Log.Warn("the plugins' changes to a prompt are dropped", zap.String("session", p.Owner.Session), zap.Error(err))
		return nil
	}
	changed := hooks.InputOf(e.Prompt)
	p.Input.Text = strings.ToValidUTF8(changed.Text, "\uFFFD")
	p.Input.Files = changed.Files
	p.Input.Agents = changed.Agents
	p.Input.Skills = changed.Skills
	p.Input.Metadata = e.Metadata
	p.Delivery = e.Delivery
	return nil
}

func checkHookedPrompt(e *plugin.SessionPrompt, maxBytes int) error {
	return errors.Join(
		op.CheckDelivery(e.Delivery),
		op.CheckMetadata(e.Metadata),
		op.CheckSize("the prompt", len(e.Prompt.Text)+len(e.Metadata), maxBytes),
	)
}

// resolveReferences checks the agents that the prompt names, and reads its skills.
func (p *preparation) resolveReferences(offered *profile.Profile) error {
	if n := len(p.Input.Agents) + len(p.Input.Skills); n > maxReferences {
		return fmt.Errorf("%w: the prompt names %d agents and skills, and the limit is %d",
			session.ErrInvalid, n, maxReferences)
	}
	for _, agent := range p.Input.Agents {
		if offered.Agent(agent.ID) == nil {
			return fmt.Errorf("%w: unknown agent %.100q", session.ErrInvalid, agent.ID)
		}
	}
	p.Input.Skills = slices.Clone(p.Input.Skills)
	for i, named := range p.Input.Skills {
		skill := offered.Skill(named.ID)
		if skill == nil {
			return fmt.Errorf("%w: unknown skill %.100q", session.ErrInvalid, named.ID)
		}
		if skill.Err != nil {
			return fmt.Errorf("%w: %w", session.ErrInvalid, skill.Err)
		}
		p.Input.Skills[i].Name = skill.Name
		p.Input.Skills[i].Text = skill.Content + "\n\nThe skill's own files are in " + filepath.Dir(skill.Path) + "."
	}
	return nil
}

// attach is the last stage. It reads the prompt's files, and moves all that is large into blobs.
func (p *preparation) attach(ctx context.Context) (Prepared, error) {
	if files := p.Input.Files; len(files) > 0 {
		dir := p.Workspace.Directory
		sandbox, err := p.sandboxToAttach(ctx, files)
		if err != nil {
			return Prepared{}, err
		}
		local := p.withLocalURIs(files)
		bounds := attachment.Bounds{Bytes: p.Config.Limits.RequestBytes, Refused: p.DataDir, Sandbox: sandbox}
		size, err := workspace.ReadOrFail(ctx, dir, func() (int64, error) { return attachment.BytesOnDisk(local), nil })
		if err != nil {
			return Prepared{}, err
		}
		claim, err := p.InFlight.Claim(ctx, inflight.Loaded, min(size, int64(bounds.Bytes)))
		if err != nil {
			return Prepared{}, err
		}
		defer claim.Release() // The files stay in memory until they are stored.
		p.Input.Files, err = workspace.ReadOrFail(ctx, dir, func() ([]session.File, error) {
			return attachment.Load(ctx, local, bounds)
		})
		if err != nil {
			return Prepared{}, err
		}
		for i, f := range files {
			if f.URI != local[i].URI {
				p.Input.Files[i].URI = f.URI
			}
			// What the host has read from its disk is redacted, as it is for the read tool.
			if loaded := &p.Input.Files[i]; loaded.URI != "" && loaded.MIME == "text/plain" {
				loaded.Data = []byte(p.Secrets.Redact(string(loaded.Data)))
			}
		}
		// This is apart from the reading, so that a slow resize is not taken for a hung disk.
		if err := attachment.Fit(ctx, p.Input.Files, p.images); err != nil {
			return Prepared{}, err
		}
	}
	stored, err := p.Transcript.PutBlobs(p.Owner, p.Input)
	if err != nil {
		return Prepared{}, fmt.Errorf("%w: cannot store the prompt: %w", session.ErrUnavailable, err)
	}
	p.Input = stored
	return Prepared{Status: Ready, Prompt: p.Prompt, Switch: p.selected}, nil
}
