package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
)

type object = map[string]any

// floodKinds are the ways to send much work at once.
var floodKinds = []string{"batch", "tasks", "sessions"}

var flood = Workload{
	Name:       "flood",
	Short:      "One member's first token, alone and while another member floods the host",
	ownsServer: true,
	troupeOnly: "OpenCode has no users",
	define: func(f Flags) round {
		size := f.Int("tasks", 1000, 1, 2000, "tasks, or sessions with a prompt, in the flood")
		kind := f.Set.String("as", "tasks", "how the flood is sent: batch, tasks or sessions")
		samples := f.Int("samples", 10, 1, 1000, "prompts, and new tasks, of the other member")
		length := f.Duration("length", 500*time.Millisecond, 0, time.Minute, "how long each of the flood's model requests takes")
		concurrency := f.Int("concurrency", 0, 0, 10_000, "the provider's concurrency, or 0 for none")
		return func(ctx context.Context, t *Trial) error {
			if !slices.Contains(floodKinds, *kind) {
				return fmt.Errorf("--as must be one of %q", floodKinds)
			}
			if err := t.prepareTeam(ctx, *concurrency); err != nil {
				return err
			}
			flooder, err := t.addMember(ctx, "flooder")
			if err != nil {
				return err
			}
			defer flooder.Close()
			other, err := t.addMember(ctx, "other")
			if err != nil {
				return err
			}
			defer other.Close()
			w, err := t.watch(func() error { return measureFlood(ctx, flooder, other, floodPlan{*kind, *size, *samples, *length}) })
			t.addPeak(w)
			return err
		}
	},
}

type floodPlan struct {
	kind          string
	size, samples int
	length        time.Duration
}

// prepareTeam makes the workspace a repository that members may clone.
func (t *Trial) prepareTeam(ctx context.Context, concurrency int) error {
	const files = 20
	if err := t.makeRepository(ctx, files); err != nil {
		return err
	}
	if err := makeWorkspace(t.granted()); err != nil {
		return err
	}
	t.spec.Config["workspaces"] = object{"repositories": []string{t.workspace}}
	t.spec.Config["providers"].(object)[provider.ID].(object)["concurrency"] = concurrency
	return t.reopen(ctx)
}

// granted is where members have their plain sessions. A repository that they clone must be elsewhere.
func (t *Trial) granted() string { return filepath.Join(t.dir, "granted") }

// member is a user's client.
type member struct {
	*client.Client
	t *Trial
}

func (t *Trial) addMember(ctx context.Context, name string) (member, error) {
	if err := (member{t.client, t}).post(ctx, "/api/troupe/user", object{"name": name, "grant": []string{t.granted()}}); err != nil {
		return member{}, err
	}
	reply, err := t.client.Call(ctx, http.MethodPost, "/api/troupe/user/"+name+"/token", []byte(`{"label":"bench"}`))
	if err != nil {
		return member{}, err
	}
	return member{client.New([]string{t.process.URL}, reply.Get("data.token").Str, t.model, t.Timeout), t}, nil
}

func (m member) post(ctx context.Context, path string, body object) error {
	text, err := json.Marshal(body)
	if err == nil {
		_, err = m.Call(ctx, http.MethodPost, path, text)
	}
	return err
}

func (m member) newTask(s *provider.Script) object {
	return object{"prompt": "Please do " + m.t.model.Add(s, 0), "repository": m.t.workspace}
}

func (m member) startTask(ctx context.Context, s *provider.Script) error {
	return m.post(ctx, "/api/troupe/task", m.newTask(s))
}

func (m member) startSession(ctx context.Context, s *provider.Script) error {
	id, err := m.Create(ctx, m.t.granted())
	if err != nil {
		return err
	}
	return m.post(ctx, "/api/session/"+id+"/prompt", object{"text": "Please do " + m.t.model.Add(s, 0)})
}

// send returns once the host has acknowledged work for all the scripts.
func (m member) send(ctx context.Context, kind string, scripts []*provider.Script) error {
	if kind == "batch" {
		tasks := make([]object, len(scripts))
		for i, s := range scripts {
			tasks[i] = m.newTask(s)
			tasks[i]["id"] = fmt.Sprint(i)
		}
		const mostParallel = 1000
		return m.post(ctx, "/api/troupe/batch", object{"tasks": tasks, "parallel": mostParallel})
	}
	start := m.startTask
	if kind == "sessions" {
		start = m.startSession
	}
	return parallel(ctx, len(scripts), setupWorkers, func(ctx context.Context, i int) error { return start(ctx, scripts[i]) })
}

func measureFlood(ctx context.Context, flooder, other member, plan floodPlan) error {
	if err := other.sample(ctx, "", 1); err != nil { // The first task fills the mirror.
		return err
	}
	if err := other.sample(ctx, "idle", plan.samples); err != nil {
		return err
	}
	scripts := make([]*provider.Script, plan.size)
	for i := range scripts {
		scripts[i] = &provider.Script{Deltas: []string{"Done."}, Length: plan.length}
	}
	asked := func(s *provider.Script) bool { return s.Asked() != nil }
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return flooder.send(ctx, plan.kind, scripts) })
	group.Go(func() error {
		err := other.Poll(ctx, "the flood's first request", func() (bool, error) { return slices.ContainsFunc(scripts, asked), nil })
		if err != nil {
			return err
		}
		return other.sample(ctx, "flooded", plan.samples)
	})
	err := group.Wait()
	// With none left, the last samples were taken on an idle host.
	other.t.tally.Add("flood left", "", report.Higher, float64(len(slices.DeleteFunc(scripts, asked))))
	return err
}

// sample times new sessions and new tasks until the model is asked, which answers at once. With
// no name it only warms up.
func (m member) sample(ctx context.Context, name string, n int) error {
	prompts, tasks := report.NewLatencies(), report.NewLatencies()
	err := m.t.each(ctx, "sampling", n, 1, func(ctx context.Context, _ int) error {
		if err := m.timeStart(ctx, m.startSession, prompts); err != nil {
			return err
		}
		return m.timeStart(ctx, m.startTask, tasks)
	})
	if name != "" {
		m.t.tally.AddLatencies(name+" prompt", prompts)
		m.t.tally.AddLatencies(name+" task", tasks)
	}
	return err
}

func (m member) timeStart(ctx context.Context, start func(context.Context, *provider.Script) error, times *report.Latencies) error {
	s := &provider.Script{Deltas: []string{"Done."}}
	began := time.Now()
	if err := start(ctx, s); err != nil {
		return err
	}
	if err := m.Poll(ctx, "the first token", func() (bool, error) { return s.Asked() != nil, nil }); err != nil {
		return err
	}
	times.Add(s.Asked()[0].Sub(began))
	return nil
}
