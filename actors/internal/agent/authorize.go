package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
)

// loadRules finds the rules that bind the call.
func (c *call) loadRules(ctx context.Context) error {
	// A search consults the saved approvals for many files, so they are read once.
	c.saved = sync.OnceValues(func() ([]session.Approval, error) {
		return c.Approvals.List(c.State.Info.User, c.State.Info.Project)
	})
	var err error
	if c.started() {
		// A drain waits for a call that has started, so the call must not wait for an ancestor.
		c.rules, err = c.readRules(ctx, c.offered, c.agent)
	} else {
		c.rules, err = c.awaitRules(ctx, c.offered, c.agent)
	}
	return err
}

// authorize returns the approval or the question that the call needs first, or nil. A
// denial of any access comes before an approval of another.
func (c *call) authorize(ctx context.Context, plan *tool.Plan) (*session.Request, error) {
	var request *session.Request
	unguarded := c.unguarded()
	for _, access := range plan.Access {
		effect, resources := c.rules.Evaluate(nil, access)
		if effect == session.Deny {
			return nil, denial(access, resources)
		}
		if c.started() || c.manual() || c.isGranted(plan, access.Action) {
			continue
		}
		effect, reason, err := c.judge(ctx, access, effect)
		if err != nil {
			return nil, err
		}
		unguarded = cmp.Or(unguarded, reason)
		implied := access.Implied && len(c.Granted) > 0
		if effect != session.Allow && !implied && request == nil {
			request = &session.Request{Action: access.Action, Resources: access.Resources, Save: access.Save}
		}
	}
	switch {
	case unguarded != "" && !c.started() && c.needsGuards():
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

// denial is the failure of a call whose access to resources a rule denies.
func denial(access permission.Access, resources []string) *session.Failure {
	message := fmt.Sprintf("A permission rule denies %s for: %.500s.", access.Action, strings.Join(resources, ", "))
	if access.NoResource && !slices.Contains(resources, "*") {
		message += " This tool does not say which resource a call uses, so the rule denies every call."
	}
	return &session.Failure{Type: session.FailureRejected, Message: message + " Do not try to get round it."}
}

// isGranted reports whether a person has approved the action for this call. An approval
// from data format 1 had no preview, so a command or an edit asks again, with one.
func (c *call) isGranted(plan *tool.Plan, action string) bool {
	needsPreview := plan.Preview != nil && !c.Repeatable
	if needsPreview && c.State.Approved(c.Call.ID) == "" {
		return false
	}
	return slices.Contains(c.Granted, action)
}

// askInPlaceOfGuard returns the approval for a call that a failed plugin would have checked.
// It has nothing to save, since no saved approval can stand in for the plugin.
func (c *call) askInPlaceOfGuard(ctx context.Context, plan *tool.Plan, reason string) (*session.Request, error) {
	preview, digest, err := c.preview(ctx, plan)
	if err != nil {
		return nil, err
	}
	preview.Unguarded = reason
	request := &session.Request{Action: c.toolName, Resources: []string{"*"}, Preview: preview, Digest: digest}
	if len(plan.Access) > 0 {
		own := plan.Access[len(plan.Access)-1] // Those before it are about where the call reaches.
		request.Action = own.Action
		request.Resources = own.Resources
	}
	return request, nil
}

// preview returns what the call would do now, and a digest of that. It fails if a
// person has approved something else.
func (c *call) preview(ctx context.Context, plan *tool.Plan) (p *session.Preview, digest string, err error) {
	p = &session.Preview{Tool: c.Call.Tool, Directory: c.State.Info.Directory}
	var version string
	if plan.Preview != nil {
		version, err = plan.Preview(ctx, p)
		if err != nil {
			return nil, "", err
		}
	}
	if p.Command == "" && len(p.Files) == 0 {
		p.Arguments = c.Call.Arguments
	}
	digest = previewDigest(p, version, plan.Access, c.checkout)
	if approved := c.State.Approved(c.Call.ID); approved != "" && approved != digest {
		return nil, "", tool.ErrChangedSincePreview
	}
	// A preview goes to every client, and to the webhook.
	p.Command = c.Secrets.Redact(p.Command)
	p.Arguments = c.Secrets.Redact(p.Arguments)
	for i, file := range p.Files {
		p.Files[i].Patch = c.Secrets.Redact(file.Patch)
	}
	return p, digest, nil
}

// previewDigest is stored with an approval, so what goes into it must not change.
func previewDigest(p *session.Preview, version string, accesses []permission.Access, managed *directory.Checkout) string {
	// JSON leaves out empty fields, so an approval outlasts an upgrade that adds some.
	shown, _ := json.Marshal(p) // Strings and numbers always encode.
	text := fmt.Sprintf("%q %s", version, shown)
	for _, access := range accesses {
		text += fmt.Sprintf("%q", access.Resources) // They say where a command's links lead.
	}
	if managed != nil {
		// An approval also outlasts a move to a node where the workspace has another path.
		text = strings.NewReplacer(managed.Directory, managed.ID, managed.Root, managed.ID).Replace(text)
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// checkApproved makes sure that a call that a person has approved does what was shown.
func (c *call) checkApproved(ctx context.Context, plan *tool.Plan) error {
	if c.State.Approved(c.Call.ID) == "" {
		return nil
	}
	_, _, err := c.preview(ctx, plan)
	return err
}
