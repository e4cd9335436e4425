package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// trialTimeout bounds the trial of one model. A local server may have to load it first.
	trialTimeout = 3 * time.Minute
	// maxTrialSteps leaves room for a model that calls the tool twice.
	maxTrialSteps = 3
	// smallContext is a context in which a coding session compacts all the time.
	smallContext = 16_000

	trialTool = "get_code"
	trialTask = "Call the tool " + trialTool + ` with the name "troupe". Then answer with only the code that it returns.`
)

// tryModels tries the default model, and one of each other provider unless --model names one.
func (e *checker) tryModels(ctx context.Context, cfg *config.Config) {
	refs := []session.ModelRef{cfg.Model()}
	if e.Config.Model == "" {
		if err := cfg.Refresh(ctx); err != nil {
			e.add(Warning, "model", "%v", err)
		}
		refs = append(refs, cfg.OtherProviders()...)
	}
	client := model.NewClient()
	defer client.Close()
	results := make([]checker, len(refs))
	var trials sync.WaitGroup
	for i, ref := range refs {
		trials.Go(func() { results[i].tryModel(ctx, cfg, client, ref) })
	}
	trials.Wait()
	for _, result := range results {
		e.findings = append(e.findings, result.findings...)
	}
}

func (e *checker) tryModel(ctx context.Context, cfg *config.Config, client *model.Client, ref session.ModelRef) {
	if ref.Provider != "" && ref.ID == "" {
		e.add(Warning, "model", "%s was not tried, since none of its models is known; name one with --model", ref.Provider)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	endpoint, err := cfg.Prepare(ctx, client, ref)
	if err != nil {
		e.add(Failure, "model", "%v", err)
		return
	}
	t := trial{code: rand.Text()[:8], secrets: secret.NewList()}
	t.secrets.Add(cfg.Secrets())
	_, err = cfg.Call(endpoint, func(endpoint *model.Endpoint) (model.Reply, error) {
		return model.Reply{}, t.run(ctx, client.NewConversation(t.watch(endpoint)))
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("it took longer than %v", trialTimeout)
	}
	switch {
	case err != nil && t.called:
		e.add(Failure, "model", "%s calls a tool, but does not answer after its result: %v", ref, err)
	case err != nil:
		e.add(Failure, "model", "%s does not answer: %v", ref, err)
	case t.stray != "":
		e.add(Failure, "model", "%s makes a call that cannot be run: %.200s. Check its server's parser for tool calls", ref, t.stray)
	case !t.called:
		e.add(Failure, "model", "%s answers, but did not call the tool that it was told to, so it cannot do an agent's work. "+
			"Check that the model and its server support tools. It said %.200q", ref, t.answer)
	case !strings.Contains(t.answer, t.code):
		e.add(Warning, "model", "%s calls a tool and answers, but not with the tool's result. It said %.200q", ref, t.answer)
	default:
		e.add(OK, "model", "%s answers, calls a tool and reads its result (%s)", ref, t.spent())
	}
	if endpoint.Quirks.Server != nil && endpoint.Context > 0 && endpoint.Context < smallContext {
		e.add(Warning, "model", "%s has a context of only %d tokens. %s", ref, endpoint.Context, endpoint.Quirks.Server.Help)
	}
}

// A trial is a short turn in which a model must fetch a code with a tool.
type trial struct {
	code   string
	called bool
	stray  string // describes a call that no tool could run
	answer string
	usage  session.Usage
	// secrets are kept out of stray and answer, since a server may echo what it was sent.
	secrets *secret.List
}

// watch returns e with credentials that add their tokens to the trial's secrets.
func (t *trial) watch(e *model.Endpoint) *model.Endpoint {
	if e.Credentials == nil {
		return e
	}
	watched := *e
	watched.Credentials = watchedCredentials{e.Credentials, t.secrets}
	return &watched
}

type watchedCredentials struct {
	model.Credentials
	secrets *secret.List
}

func (c watchedCredentials) Authorize(ctx context.Context, req *http.Request) ([]string, error) {
	tokens, err := c.Credentials.Authorize(ctx, req)
	c.secrets.Add(nil, tokens)
	return tokens, err
}

func (t *trial) run(ctx context.Context, conversation *model.Conversation) error {
	prompt := &model.Prompt{
		System: "You are checking that tools work.",
		Tools: []model.Tool{{
			Name:        trialTool,
			Description: "Returns the code for a name.",
			Parameters:  []byte(`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`),
		}},
	}
	conversation.Add(session.Message{Kind: session.UserMessage, Input: session.Input{Text: trialTask}})
	for range maxTrialSteps {
		var d draft
		reply, err := conversation.Stream(ctx, prompt, d.write)
		if err != nil {
			return err
		}
		t.usage = t.usage.Plus(reply.Usage)
		if len(reply.Calls) == 0 {
			t.answer = t.secrets.Redact(d.text())
			if t.answer == "" {
				return fmt.Errorf("its reply is empty (%s)", t.secrets.Redact(reply.RawFinish))
			}
			return nil
		}
		t.called = true
		for _, call := range reply.Calls {
			if _, ok := call.Input(); !ok || !strings.Contains(strings.ToLower(call.Tool), trialTool) {
				t.stray = fmt.Sprintf("%q with %q", t.secrets.Redact(call.Tool), t.secrets.Redact(call.Arguments))
				return nil
			}
			result := &session.Result{Output: []string{t.code}}
			d.parts = append(d.parts, session.Part{Kind: session.ToolPart, Call: call, Result: result})
		}
		conversation.Add(session.Message{Kind: session.AssistantMessage, Model: conversation.Model(), Parts: d.parts})
	}
	return errors.New("it only calls the tool again")
}

func (t *trial) spent() string {
	u := t.usage
	text := fmt.Sprint(u.Input+u.CacheRead+u.CacheWrite+u.Output+u.Reasoning, " tokens")
	if u.Cost > 0 {
		text += fmt.Sprintf(", $%.4f", u.Cost)
	}
	return text
}

// A draft collects a reply's parts, which providers want back with their signatures.
type draft struct {
	parts    []session.Part
	ordinals []int
}

func (d *draft) write(delta model.Delta) {
	i := 0
	for i < len(d.parts) && (d.parts[i].Kind != delta.Kind || d.ordinals[i] != delta.Ordinal) {
		i++
	}
	if i == len(d.parts) {
		d.parts = append(d.parts, session.Part{Kind: delta.Kind, Field: delta.Field})
		d.ordinals = append(d.ordinals, delta.Ordinal)
	}
	d.parts[i].Text += delta.Text
	if delta.Native != nil {
		d.parts[i].Native = slices.Clone(delta.Native)
	}
}

func (d *draft) text() string {
	var text strings.Builder
	for _, part := range d.parts {
		if part.Kind == session.TextPart {
			text.WriteString(part.Text)
		}
	}
	return strings.TrimSpace(text.String())
}
