package actors

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

// mayBeHooked also holds a prompt until the directory's files have been read, and its
// plugins have loaded.
func (o promptOp) mayBeHooked(c *coordinator) bool {
	return o.Kind == session.PromptItem && c.host.offer.Plugins.MayHook(c.state.Info.Directory, (*plugin.SessionPrompt)(nil))
}

// hook lets the plugins change a user's prompt. The digest stays that of the prompt
// as it was sent, so a retry finds the admission and runs no hook.
func (p *preparation) hook(ctx context.Context) error {
	if p.Kind != session.PromptItem || !p.plugins.Has((*plugin.SessionPrompt)(nil)) {
		return nil
	}
	e := &plugin.SessionPrompt{
		SessionID: p.info.ID, MessageID: p.Item,
		Prompt: promptOf(p.Input), Metadata: bytes.Clone(p.Input.Metadata), Delivery: p.Delivery,
	}
	if err := p.plugins.Run(ctx, "", e); err != nil {
		return err
	}
	if err := cmp.Or(checkDelivery(e.Delivery), checkMetadata(e.Metadata),
		checkSize("the prompt", len(e.Prompt.Text)+len(e.Metadata), p.host.config.Limits.RequestBytes)); err != nil {
		p.host.log.Warn("the plugins' changes to a prompt are dropped", zap.String("session", p.info.ID), zap.Error(err))
	} else {
		said, in := inputOf(e.Prompt), &p.Input
		in.Text, in.Files, in.Agents, in.Skills = strings.ToValidUTF8(said.Text, "\uFFFD"), said.Files, said.Agents, said.Skills
		in.Metadata, p.Delivery = e.Metadata, e.Delivery
	}
	return nil
}
