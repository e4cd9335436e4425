package profile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// maxProblems is how many broken files one error names.
const maxProblems = 5

// refusals are what the files ask for and the host cannot give. Going on with
// something else in its place would be a silent fallback, so the turns that each
// concerns fail instead.
type refusals struct {
	// agents holds why an agent must not run, by the agent's id.
	agents map[string]string
	// substitute is the agent that became the default only because the configured
	// default cannot be used. substituteReason says why not.
	substitute, substituteReason string
	// models holds the refused models by agent id, and a refused default model under "".
	models map[string]refusedModel
}

type refusedModel struct {
	provider string
	reason   string
}

// Err names the files that are broken, with line and cause, or returns nil. The
// rest of a broken profile may lack rules, so it is good only for lists.
func (p *Profile) Err() error {
	if len(p.problems) == 0 {
		return nil
	}
	text := strings.Join(p.problems[:min(len(p.problems), maxProblems)], "\n")
	if more := len(p.problems) - maxProblems; more > 0 {
		text += fmt.Sprintf("\nand %d more", more)
	}
	return errors.New(text)
}

// CheckAgent says why an agent must not work here, or returns nil.
func (p *Profile) CheckAgent(id string) error {
	if err := p.Err(); err != nil {
		return err
	}
	if reason := p.refused.agents[id]; reason != "" {
		return errors.New(reason)
	}
	isDefault := id == p.DefaultAgent // A plugin may have set another default.
	if isDefault && id == p.refused.substitute {
		return errors.New(p.refused.substituteReason)
	}
	return nil
}

// CheckModel says why an agent must not send its requests to a model, or returns nil.
// picked says that a person may have chosen the model, which overrules the files.
//
// Clients name a model in every request, even if nobody chose it. So the model that is
// the default only because another was refused never counts as a person's choice.
func (p *Profile) CheckModel(a *Agent, ref session.ModelRef, picked bool) error {
	fallback := cmp.Or(a.Model, p.Model)
	isFallback := ref.Provider == fallback.Provider && ref.ID == fallback.ID
	chosenByPerson := picked && !isFallback
	if refused, ok := p.refused.models[a.ID]; ok && ref.Provider != refused.provider && !chosenByPerson {
		return errors.New(refused.reason)
	}
	if refused, ok := p.refused.models[""]; ok && isFallback && a.Model.ID == "" {
		return errors.New(refused.reason)
	}
	if err := p.Policies.Model(ref); err != nil {
		return fmt.Errorf("model %.100q: %w", ref.String(), err)
	}
	return nil
}

// NamedModels returns the models that the files name for the directory and its agents.
func (p *Profile) NamedModels() []session.ModelRef {
	refs := []session.ModelRef{p.Model}
	for i := range p.Agents {
		if !p.Agents[i].Hidden {
			refs = append(refs, p.Agents[i].Model)
		}
	}
	return refs
}
