package config

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// learned is what a model's server has shown of itself. It is kept only in memory,
// since the server may be set up differently at any time.
type learned struct {
	context int    // the context in force, or zero
	pkg     string // replaces a package that was guessed
	// needsReasoning is set for DeepSeek or Kimi under a name that does not say so.
	needsReasoning bool
}

// Prepare is [Config.Endpoint] for a caller that may wait, just before a model call. It first
// awaits the catalogue, and asks a local server for its context.
func (c *Config) Prepare(ctx context.Context, client *model.Client, ref session.ModelRef) (*model.Endpoint, error) {
	c.AwaitCatalog(ctx, ref)
	e, err := c.Endpoint(ref)
	if err != nil {
		return nil, err
	}
	tokens := client.ReadContext(ctx, e)
	if tokens == 0 {
		return e, ctx.Err()
	}
	c.registry.learn(ref, func(l *learned) { l.context = tokens })
	return c.Endpoint(ref)
}

// Call makes a model call with e. If that shows that e's protocol was guessed wrongly,
// it calls once more with the other protocol. If that works, later calls begin with it.
// It also calls once more if the server turns out to need reasoning on every message.
func (c *Config) Call(e *model.Endpoint, call func(*model.Endpoint) (model.Reply, error)) (model.Reply, error) {
	reply, err := call(e)
	if e.LacksReasoning(err) {
		c.registry.learn(e.Ref, func(l *learned) { l.needsReasoning = true })
		mended, unusable := c.Endpoint(e.Ref)
		if unusable == nil && mended.Quirks.NeedsReasoning {
			return call(mended)
		}
	}
	if !e.WrongProtocol(err) {
		return reply, err
	}
	first, second := providers.PackageOpenAI, providers.PackageOpenAIChat
	if e.Protocol == model.Chat {
		first, second = second, first
	}
	c.registry.learn(e.Ref, func(l *learned) { l.pkg = second })
	other, unusable := c.Endpoint(e.Ref)
	if unusable != nil {
		return reply, err
	}
	reply, otherErr := call(other)
	if otherErr != nil {
		// One stray 404 must not leave a model with a protocol in which it cannot work.
		c.registry.learn(e.Ref, func(l *learned) { l.pkg = first })
	}
	if other.WrongProtocol(otherErr) {
		return reply, err
	}
	return reply, otherErr
}

func (reg *registry) learn(ref session.ModelRef, change func(*learned)) {
	ref.Variant = ""
	reg.update(func() bool {
		l := reg.learned[ref]
		change(&l)
		if l == reg.learned[ref] {
			return false
		}
		if len(reg.learned) >= maxEndpoints {
			clear(reg.learned)
		}
		reg.learned[ref] = l
		return true
	})
}

// applyLearned corrects m by what the server of ref has shown.
func (reg *registry) applyLearned(ref session.ModelRef, m *resolvedModel) {
	ref.Variant = ""
	reg.mu.RLock()
	l := reg.learned[ref]
	reg.mu.RUnlock()
	m.pkg = cmp.Or(l.pkg, m.pkg)
	if l.needsReasoning {
		m.needsReasoning = cmp.Or(m.needsReasoning, new(true))
	}
	if l.context > 0 {
		m.Context = min(cmp.Or(m.Context, l.context), l.context)
		m.MaxInput = min(m.MaxInput, m.Context)
		m.MaxOutput = min(m.MaxOutput, m.Context/2)
	}
}
