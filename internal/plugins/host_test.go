package plugins

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/process"
	"github.com/troupe/troupe/plugin"
)

func TestAProgramGetsNoneOfTheHostsOwnSecrets(t *testing.T) {
	for _, name := range []string{"TROUPE_PASSWORD", "TROUPE_CLUSTER_SECRET", "TROUPE_RELAY_TOKEN", "OPENCODE_PASSWORD", "OPENAI_API_KEY"} {
		t.Setenv(name, "<"+name+">")
	}
	w, processes := &world{T: t}, process.NewManager(process.Options{})
	defer func() { w.must(processes.Close()) }()
	l := &Location{manager: &Manager{options: Options{Processes: processes}}, at: plugin.Location{Directory: t.TempDir()}}
	g := &generation{location: l, trees: map[*process.Tree]bool{}}

	var out strings.Builder
	echo := `echo "$TROUPE_PASSWORD$TROUPE_CLUSTER_SECRET$TROUPE_RELAY_TOKEN$OPENCODE_PASSWORD$OPENAI_API_KEY"`
	p, err := g.Start(plugin.Program{Argv: []string{"sh", "-c", echo}, Output: &out})
	w.must(err)
	_, err = p.Wait(t.Context())
	w.must(err)
	equal(w, out.String(), "<OPENAI_API_KEY>\n")
}
