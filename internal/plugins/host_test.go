package plugins

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/plugin"
)

func TestAProgramGetsNoneOfTheSecrets(t *testing.T) {
	for _, name := range []string{"TROUPE_PASSWORD", "TROUPE_WEBHOOK_SECRET", "OTEL_EXPORTER_OTLP_HEADERS", "OPENAI_API_KEY", "PLAIN"} {
		t.Setenv(name, "<"+name+">")
	}
	w, processes := &world{T: t}, keeper.New(keeper.Options{})
	defer func() { w.must(processes.Close()) }()
	l := &Location{manager: &Manager{options: Options{Processes: processes}}, at: plugin.Location{Directory: t.TempDir()}}
	g := &generation{location: l, programs: map[*program]bool{}}

	var out strings.Builder
	echo := `echo "$TROUPE_PASSWORD$TROUPE_WEBHOOK_SECRET$OTEL_EXPORTER_OTLP_HEADERS$OPENAI_API_KEY$PLAIN"`
	p, err := g.Start(plugin.Program{Argv: []string{"sh", "-c", echo}, Output: &out})
	w.must(err)
	_, err = p.Wait(t.Context())
	w.must(err)
	equal(w, out.String(), "<PLAIN>\n")
}
