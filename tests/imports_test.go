package tests

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// A ban keeps packages from importing others. Its fields are patterns for whole
// import paths, in which "~" is the module.
type ban struct {
	from, to string
	// exceptFrom may import to, and exceptTo may be imported.
	exceptFrom, exceptTo string
	// deep also bans an import by way of other packages.
	deep   bool
	reason string
}

const core = "~/actors/internal/lifecycle|~/actors/session"

var bans = []ban{
	{
		from: core, to: "os(/.*)?|net(/.*)?|syscall|io/fs|log(/.*)?|context|sync(/.*)?|(math|crypto)/rand.*",
		reason: "the core is pure, so that a scenario or a seed replays it exactly",
	},
	{
		from: core, to: "~/.*", exceptTo: "~/actors/session|~/internal/base/ids", deep: true,
		reason: "the core decides, and its shell acts",
	},
	{
		from: core, to: "net/http|github.com/(asynkron|cockroachdb)/.*", deep: true,
		reason: "the core knows nothing of HTTP, actors or disks",
	},
	{
		from: "~/persistence(/.*)?", to: "~/.*", exceptTo: "~/persistence/.*|~/internal/base/(diskhook|fdlimit|pebbledb)", deep: true,
		reason: "the journal knows nothing of agents",
	},
	{
		from: "~/actors(/.*)?", to: "~/internal/(front/.*|relay|server)|~/(cluster|client)(/.*)?", deep: true,
		reason: "programs embed the host without a server, and it cannot tell one node from a cluster",
	},
	{
		from: "~/actors(/.*)?|~/cluster(/.*)?|~/internal/base/codec", to: "~/internal/front/protocol", deep: true,
		reason: "a change in OpenCode's shapes must never force a migration of stored events",
	},
	{
		from: "~/internal/.*", exceptFrom: "~/internal/(front/.*|relay|server)", to: "~/actors",
		reason: "the host is built from these packages, and clients reach it over HTTP",
	},
	{
		from: "~/internal/front/httpapi", to: "~/persistence(/.*)?|~/cluster(/.*)?",
		reason: "the API reaches the journal through the host alone, and cannot tell what answers an append",
	},
	{
		from: "~/.*", exceptFrom: "~/(cmd|bench|tests)(/.*)?", to: "~/(cmd|bench|tests)(/.*)?",
		reason: "imports point away from the command",
	},
	{
		from: "~/client(/.*)?", to: "~/.*|github.com/(asynkron|cockroachdb|nats-io)/.*|google.golang.org/.*", deep: true,
		exceptTo: "~/client/.*|~/actors/session|~/internal/(base/(await|backoff|ids|sse|text)|front/(protocol|rest))",
		reason:   "a program that only drives a server must not have to build Pebble, Proto.Actor or NATS",
	},
	{
		from: "~/internal/plugins/lore", to: "~/.*", exceptTo: "~/plugin",
		reason: "Lore shows that the public interface is enough for a real plugin",
	},
	{
		from: "~/tests(/.*)?", to: "~/(actors|persistence|internal/(front/httpapi|server))", deep: true,
		reason: "these tests see only what a user sees",
	},
}

func matches(pattern, path string) bool {
	return regexp.MustCompile("^(" + pattern + ")$").MatchString(path)
}

// breaches returns the banned imports in a graph, each as a chain of packages.
func (b ban) breaches(imports map[string][]string) (chains []string) {
	to, except := regexp.MustCompile("^("+b.to+")$"), regexp.MustCompile("^("+b.exceptTo+")$")
	for from := range imports {
		if !strings.HasPrefix(from, "~") || !matches(b.from, from) || matches(b.exceptFrom, from) {
			continue
		}
		seen := map[string]bool{}
		var visit func(path, chain string)
		visit = func(path, chain string) {
			for _, next := range imports[path] {
				if to.MatchString(next) && !except.MatchString(next) {
					chains = append(chains, chain+" > "+next)
				} else if b.deep && !seen[next] {
					seen[next] = true
					visit(next, chain+" > "+next)
				}
			}
		}
		visit(from, from)
	}
	return chains
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	rig.DependOnSources()
	cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	cmd.Dir = rig.ModuleRoot()
	out, err := cmd.Output()
	rig.Must(t, err)
	imports := map[string][]string{}
	var paths []string
	for line := range strings.Lines(strings.ReplaceAll(string(out), "github.com/troupe/troupe", "~")) {
		fields := strings.Fields(line)
		imports[fields[0]], paths = fields[1:], append(paths, fields[0])
	}
	for _, b := range bans {
		if !slices.ContainsFunc(paths, regexp.MustCompile("^("+b.from+")$").MatchString) {
			t.Errorf("no package matches %s", b.from)
		}
		for _, chain := range b.breaches(imports) {
			t.Errorf("%s is banned: %s", chain, b.reason)
		}
	}
}

func TestABannedImportIsFound(t *testing.T) {
	for _, chain := range []string{
		"~/actors/internal/lifecycle > os",
		"~/actors/session > ~/internal/base/ids > net/http",
		"~/persistence > ~/internal/base/diskhook > ~/actors/session",
		"~/actors > ~/internal/tool > ~/internal/front/protocol",
		"~/internal/model > ~/actors",
		"~/internal/plugins/lore > ~/internal/exec/process",
		"~/client > ~/internal/front/rest > github.com/nats-io/nats.go",
	} {
		imports, paths := map[string][]string{}, strings.Split(chain, " > ")
		for i, path := range paths[1:] {
			imports[paths[i]] = []string{path}
		}
		if !slices.ContainsFunc(bans, func(b ban) bool { return slices.Contains(b.breaches(imports), chain) }) {
			t.Errorf("nothing bans %s", chain)
		}
	}
}
