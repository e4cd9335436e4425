package config

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/providers"
)

// maxCorrections bounds how often [Config.Call] calls again. That is enough to learn the
// protocol, the need for reasoning and the limit on tools in one step.
const maxCorrections = 3

// learned is what a model's server has shown of itself. It is kept only in memory,
// since the server may be set up differently at any time.
type learned struct {
	context  int    // the context in force, or zero
	maxTools int    // the limit that a refusal has named, or zero
	pkg      string // replaces a package that was guessed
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

// Call makes a model call with e. If a refusal shows that e is wrong about its server, Call
// records the correction for every session, and calls again with the corrected endpoint.
// So call must derive all that it sends from the endpoint that it is given.
func (c *Config) Call(e *model.Endpoint, call func(*model.Endpoint) (model.Reply, error)) (model.Reply, error) {
	guess := e.Protocol
	var wrongGuess error // the refusal after which the other protocol was tried
	reply, err := call(e)
	for range maxCorrections {
		correction := quirkCorrection(e, err)
		if correction == nil && wrongGuess == nil && e.WrongProtocol(err) {
			wrongGuess = err
			correction = func(l *learned) { l.pkg = guessedPackages[guess].other }
		}
		if correction == nil {
			break
		}
		c.registry.learn(e.Ref, correction)
		corrected, unusable := c.Endpoint(e.Ref)
		if unusable != nil || (corrected.Protocol == e.Protocol && corrected.Quirks == e.Quirks) {
			break // The same request would meet the same refusal.
		}
		e = corrected
		reply, err = call(e)
	}
	if err == nil || wrongGuess == nil {
		return reply, err
	}
	// One stray 404 must not leave a model with a protocol in which it cannot work.
	c.registry.learn(e.Ref, func(l *learned) { l.pkg = guessedPackages[guess].own })
	if e.WrongProtocol(err) {
		return reply, wrongGuess
	}
	return reply, err
}

// guessedPackages holds, for each protocol that may be a guess, its package and the one to try next.
var guessedPackages = map[model.Protocol]struct{ own, other string }{
	model.Chat:      {providers.PackageOpenAIChat, providers.PackageOpenAI},
	model.Responses: {providers.PackageOpenAI, providers.PackageOpenAIChat},
}

// quirkCorrection returns what err shows of e's quirks, or nil.
func quirkCorrection(e *model.Endpoint, err error) func(*learned) {
	if e.LacksReasoning(err) {
		return func(l *learned) { l.needsReasoning = true }
	}
	if limit := model.MaxTools(err); limit > 0 {
		return func(l *learned) { l.maxTools = limit }
	}
	return nil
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
	m.maxTools = l.maxTools
	if l.needsReasoning {
		m.needsReasoning = cmp.Or(m.needsReasoning, new(true))
	}
	if l.context > 0 {
		m.Context = min(cmp.Or(m.Context, l.context), l.context)
		m.MaxInput = min(m.MaxInput, m.Context)
		m.MaxOutput = min(m.MaxOutput, m.Context/2)
	}
}
