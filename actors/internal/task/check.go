package task

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace/attachment"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	maxIDBytes   = 256
	maxNameBytes = 1 << 10
	maxTimeout   = 365 * 24 * time.Hour
	// titleWidth is how much of its prompt names a task that is given no title.
	titleWidth = 60
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", session.ErrInvalid, fmt.Sprintf(format, args...))
}

// checkID refuses an id that is not one line, or that a URL's path cannot hold.
func checkID(what, id string) error {
	oneLine := utf8.ValidString(id) && !strings.ContainsFunc(id, unicode.IsControl)
	if !oneLine || len(id) > maxIDBytes || strings.Trim(id, "./ ") == "" {
		return invalid("the %s's id %.300q must be one line of at most %d bytes, with more than dots, slashes and spaces",
			what, id, maxIDBytes)
	}
	return nil
}

// draft is a task that has been checked, and is not stored yet.
type draft struct {
	task
	// content is the JSON of its [content].
	content []byte
}

// checker checks new tasks. It remembers what the tasks of a batch tend to share.
type checker struct {
	*Service
	schemas   map[string]string
	locations map[[2]string]*location
}

func (s *Service) newChecker() *checker {
	return &checker{Service: s, schemas: map[string]string{}, locations: map[[2]string]*location{}}
}

// check tests all that can be known without the network, and makes nothing.
func (c *checker) check(ctx context.Context, batch string, n session.NewTask) (*draft, error) {
	n.Approvals = cmp.Or(n.Approvals, session.RejectRequests)
	if err := checkFields(n); err != nil {
		return nil, err
	}
	d := &draft{task: task{
		Task: session.Task{
			TaskRef:   session.TaskRef{ID: n.ID, Batch: batch, User: identity.From(ctx).Owner()},
			State:     session.TaskQueued,
			Title:     titleOf(n),
			Session:   ids.NewSession(),
			Approvals: n.Approvals,
			HasSchema: len(n.Schema) > 0,
			Created:   c.now(),
		},
		Spec:      spec{Command: n.Command, Agent: n.Agent, Push: n.Push, Budget: n.Budget, TimeoutMs: n.TimeoutMs},
		Caller:    identity.From(ctx).Stored(),
		BudgetDue: n.Budget != session.Budget{},
	}}
	d.Caller.Command = "" // The command will be over before the task is.
	d.Spec.Given = givenFields(n)
	for _, check := range []func(context.Context, *draft, session.NewTask) error{c.checkModel, c.checkPlace, c.checkContent} {
		if err := check(ctx, d, n); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func checkFields(n session.NewTask) error {
	switch {
	case strings.TrimSpace(n.Prompt) == "" && n.Command == "":
		return invalid("the task has no prompt")
	case n.TimeoutMs < 0 || n.TimeoutMs > maxTimeout.Milliseconds():
		return invalid("the timeout must be from 0, which is no limit, to a year")
	case n.Approvals != session.RejectRequests && n.Approvals != session.ApproveRequests && n.Approvals != session.AwaitPerson:
		return invalid("approvals is %.100q, and not reject, approve or wait", n.Approvals)
	case n.Repository != "" && n.Directory != "":
		return invalid("a task works in a repository or in a directory, and this one names both")
	case n.Repository == "" && n.Ref+n.Setup+n.Push != "":
		return invalid("a ref, a setup command and a branch to push need a repository")
	case strings.ContainsRune(n.Title, 0): // It becomes the message of a commit.
		return invalid("the title has a NUL")
	case len(n.Agent) > maxNameBytes || len(n.Command) > maxNameBytes:
		return invalid("the name of an agent or a command has at most %d bytes", maxNameBytes)
	}
	if err := checkID("task", n.ID); err != nil {
		return err
	}
	if err := op.CheckSize("the title", len(n.Title), op.MaxTitleBytes); err != nil {
		return err
	}
	if n.Push != "" {
		if err := mirror.CheckBranch(n.Push); err != nil {
			return err
		}
	}
	return family.CheckBudget(&n.Budget)
}

func titleOf(n session.NewTask) string {
	text := n.Prompt
	if n.Command != "" {
		text = "/" + n.Command + " " + text
	}
	return cmp.Or(n.Title, term.Line(strings.TrimSpace(text), titleWidth))
}

func (c *checker) checkModel(ctx context.Context, d *draft, n session.NewTask) error {
	if n.Model == "" {
		return nil
	}
	model, err := config.ParseModel(n.Model)
	if err != nil {
		return invalid("%v", err)
	}
	d.Spec.Model = model
	if err := op.CheckModel(ctx, c.o.Accounts.Of(identity.From(ctx).Owner()), model); err != nil {
		return err
	}
	return c.checkPrice(model, n.Budget)
}

func (c *checker) checkPrice(model session.ModelRef, b session.Budget) error {
	if b.Cost > 0 && c.o.Budgets.LacksPrice(model) {
		return invalid("the budget limits cost, and the model %s has no price: set providers.%s.models.%q.cost, or limit tokens",
			model, model.Provider, model.ID)
	}
	return nil
}

func (c *checker) checkPlace(ctx context.Context, d *draft, n session.NewTask) (err error) {
	if n.Repository == "" {
		d.Location, err = c.locate(ctx, n.Directory, n.Agent)
		if err == nil {
			d.Directory = d.Location.Directory
			d.Spec.Given["directory"] = given(d.Directory)
		}
		return err
	}
	wanted := session.NewWorkspace{Repository: n.Repository, Ref: n.Ref}
	if n.Setup != "" {
		wanted.Setup = &n.Setup
	}
	order, err := c.o.Workspaces.Admit(identity.From(ctx).Owner(), wanted)
	if err != nil {
		return err
	}
	d.Spec.Source = &order
	d.Spec.Given["repository"] = given(order.Repository.URL)
	return nil
}

// locate resolves a plain directory, which must offer the agent.
func (c *checker) locate(ctx context.Context, dir, agent string) (*location, error) {
	key := [2]string{dir, agent}
	if known := c.locations[key]; known != nil {
		return known, nil
	}
	at, err := c.locationOf(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := c.o.Offer.At(at.User, at.Directory).CheckAgent(ctx, agent); err != nil {
		return nil, err
	}
	c.locations[key] = at
	return at, nil
}

func (s *Service) locationOf(ctx context.Context, dir string) (*location, error) {
	setup := session.Setup{Directory: dir}
	err := s.o.Locate(ctx, &setup)
	at := session.Location{Directory: setup.Directory, Project: setup.Project, Subpath: setup.Subpath}
	return &location{Location: at, User: setup.User}, err
}

func (c *checker) checkContent(ctx context.Context, d *draft, n session.NewTask) error {
	body := content{Prompt: n.Prompt, Files: n.Files, Schema: bytes.TrimPrefix(n.Schema, []byte("\uFEFF"))}
	prompt := body.prompt("", n.Command)
	limit := c.o.Config.Limits.RequestBytes
	if _, err := op.NewPrompt(prompt, limit); err != nil {
		return err
	}
	// A file: URI is read when the task starts, in its session's sandbox.
	var inline []session.File
	for _, file := range prompt.Files {
		if !strings.HasPrefix(file.URI, "file:") {
			inline = append(inline, file)
		}
	}
	if _, err := attachment.Load(ctx, inline, attachment.Bounds{Bytes: limit}); err != nil {
		return err
	}
	if d.HasSchema {
		sum, err := c.checkSchema(body.Schema)
		if err != nil {
			return err
		}
		d.Spec.Given["schema"] = sum
	}
	d.content, _ = json.Marshal(body) // The schema has been parsed, and the rest is strings.
	d.Spec.Input = inputOf(d.content)
	return nil
}

// checkSchema returns a digest of the schema, which does not depend on how it is spelled.
func (c *checker) checkSchema(text []byte) (string, error) {
	if sum, known := c.schemas[string(text)]; known {
		return sum, nil
	}
	if _, err := answer.Compile(text); err != nil {
		return "", invalid("%v", err)
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)       // It has just been compiled.
	sorted, _ := json.Marshal(value) // It has just been decoded.
	c.schemas[string(text)] = hidden(sorted)
	return hidden(sorted), nil
}
