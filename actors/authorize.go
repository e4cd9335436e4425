package actors

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
)

// loadRules finds the rules that bind the call.
func (c *call) loadRules(ctx context.Context) (err error) {
	if c.Marker != "" {
		// A drain waits for a call that has started, so it must not wait in turn.
		c.rules, err = c.host.layersOf(ctx, c.offered, c.agent, &c.state.Info)
	} else {
		c.rules, err = c.host.awaitLayers(ctx, c.offered, c.agent, &c.state.Info)
	}
	return err
}

// authorize returns what the call must ask a person first, if anything. A denial
// of any access comes before a question about another.
func (c *call) authorize(ctx context.Context, plan *tool.Plan) (*session.Request, error) {
	var request *session.Request
	unguarded := c.unguarded()
	for _, access := range plan.Access {
		effect, resources := c.rules.Evaluate(nil, access)
		if effect == session.Deny {
			return nil, &session.Failure{Type: session.FailureRejected, Message: fmt.Sprintf(
				"A permission rule denies %s for: %.500s. Do not try to get round it.", access.Action, strings.Join(resources, ", "))}
		}
		if c.Marker != "" || c.state.Step().Manual || c.isGranted(plan, access.Action) {
			continue
		}
		effect, missed, err := c.judge(ctx, access, effect)
		if err != nil {
			return nil, err
		}
		unguarded = cmp.Or(unguarded, missed)
		implied := access.Implied && len(c.Granted) > 0
		if effect != session.Allow && !implied && request == nil {
			request = &session.Request{Action: access.Action, Resources: access.Resources, Save: access.Save}
		}
	}
	switch {
	case unguarded != "" && c.Marker == "" && c.needsGuards():
		return c.askInPlaceOfGuard(ctx, plan, unguarded)
	case request != nil:
		var err error
		request.Preview, request.Digest, err = c.preview(ctx, plan)
		return request, err
	case len(plan.Questions) > 0:
		return &session.Request{Questions: plan.Questions}, nil
	}
	return nil, nil
}

// isGranted reports whether a person has approved the action for this call. A request
// from data format 1 had no preview, so a command or an edit asks again, with one.
func (c *call) isGranted(plan *tool.Plan, action string) bool {
	needsPreview := plan.Preview != nil && !c.Repeatable
	if needsPreview && c.state.Approved(c.Call.ID) == "" {
		return false
	}
	return slices.Contains(c.Granted, action)
}

// askInPlaceOfGuard returns the request for a call that a failed plugin would have checked.
// It has nothing to save, since no saved approval can stand in for the plugin.
func (c *call) askInPlaceOfGuard(ctx context.Context, plan *tool.Plan, reason string) (*session.Request, error) {
	preview, digest, err := c.preview(ctx, plan)
	if err != nil {
		return nil, err
	}
	preview.Unguarded = reason
	request := &session.Request{Action: c.found, Resources: []string{"*"}, Preview: preview, Digest: digest}
	if len(plan.Access) > 0 {
		own := plan.Access[len(plan.Access)-1] // Those before it are about where the call reaches.
		request.Action, request.Resources = own.Action, own.Resources
	}
	return request, nil
}

// preview returns what the call would do now, and a digest of that. It fails if a
// person has approved something else.
func (c *call) preview(ctx context.Context, plan *tool.Plan) (p *session.Preview, digest string, err error) {
	p = &session.Preview{Tool: c.Call.Tool, Directory: c.state.Info.Directory}
	var version string
	if plan.Preview != nil {
		if version, err = plan.Preview(ctx, p); err != nil {
			return nil, "", err
		}
	}
	if p.Command == "" && len(p.Files) == 0 {
		p.Arguments = c.Call.Arguments
	}
	hash := sha256.New()
	// JSON leaves out empty fields, so an approval outlasts an upgrade that adds some.
	shown, _ := json.Marshal(p) // strings and numbers always encode
	fmt.Fprintf(hash, "%q %s", version, shown)
	for _, access := range plan.Access {
		fmt.Fprintf(hash, "%q", access.Resources) // They say where a command's links lead.
	}
	digest = hex.EncodeToString(hash.Sum(nil))
	if approved := c.state.Approved(c.Call.ID); approved != "" && approved != digest {
		return nil, "", tool.ErrChangedSincePreview
	}
	// A preview goes to every client, and to the webhook.
	secrets := c.host.tools.secrets
	p.Command, p.Arguments = secrets.Redact(p.Command), secrets.Redact(p.Arguments)
	for i, file := range p.Files {
		p.Files[i].Patch = secrets.Redact(file.Patch)
	}
	return p, digest, nil
}

// checkApproved makes sure that a call that a person has approved does what was shown.
func (c *call) checkApproved(ctx context.Context, plan *tool.Plan) error {
	if c.state.Approved(c.Call.ID) == "" {
		return nil
	}
	_, _, err := c.preview(ctx, plan)
	return err
}

// judgeRunning returns a [tool.Env.Judge], for what comes up while the call runs.
func (c *call) judgeRunning() func(context.Context, permission.Access, session.Effect) session.Effect {
	verdict := func(ctx context.Context, access permission.Access, effect session.Effect) session.Effect {
		effect, unguarded, err := c.judge(ctx, access, effect)
		if err != nil || unguarded != "" && c.needsGuards() {
			return session.Deny
		}
		return effect
	}
	return func(ctx context.Context, access permission.Access, byRules session.Effect) session.Effect {
		effect := verdict(ctx, access, byRules)
		pluginAsks := effect == session.Ask && byRules == session.Allow
		if !pluginAsks || len(c.Granted) == 0 || len(access.Answered) == 0 {
			return effect
		}
		// If it also asks about the whole that this is part of, a person has answered.
		whole := permission.Access{Action: access.Action, Resources: access.Answered}
		if verdict(ctx, whole, session.Allow) == session.Ask {
			return session.Allow
		}
		return effect
	}
}

// savedApprovals returns a function that reads the project's saved approvals once.
// A search consults them for many files.
func (c *call) savedApprovals() func() ([]session.Approval, error) {
	return sync.OnceValues(func() ([]session.Approval, error) { return c.host.approvals.List(c.state.Info.Project) })
}

// skillFolders returns the folders of the skills from outside the workspace, whose
// files the model is told to read.
func skillFolders(p *profile.Profile) []string {
	var folders []string
	for _, skill := range p.Skills {
		if filepath.IsAbs(skill.Path) && !strings.HasPrefix(skill.Path, p.Location.Root+"/") {
			folders = append(folders, filepath.Dir(skill.Path))
		}
	}
	return folders
}
