package tests

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

const modulePath = "github.com/troupe/troupe/"

// graph has the imports of each package. Those of the module begin with [modulePath].
type graph map[string][]string

func loadGraph(t *testing.T) graph {
	rig.DependOnSources()
	cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	cmd.Dir = rig.ModuleRoot()
	out, err := cmd.Output()
	rig.Must(t, err)
	g := graph{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		g[fields[0]] = fields[1:]
	}
	return g
}

// expand spells out the names in a list.
func expand(list string) []string {
	return strings.Fields(strings.NewReplacer("common", common, "~", "actors/internal/").Replace(list))
}

func listed(list, name string) bool {
	return slices.ContainsFunc(expand(list), func(pattern string) bool {
		tree, isTree := strings.CutSuffix(pattern, "/...")
		return name == tree || isTree && strings.HasPrefix(name, tree+"/")
	})
}

// entryFor returns the key in [allowed] that holds for a package, or "".
func entryFor(name string) string {
	for ; name != "."; name = path.Dir(name) {
		key := strings.Replace(name, "actors/internal/", "~", 1)
		if _, ok := allowed[key]; ok {
			return key
		}
		if name == "actors/internal" {
			break // A new package there must not get all that actors itself may import.
		}
	}
	return ""
}

// faults describes each import that the lists do not allow.
func (g graph) faults() (faults []string) {
	for importer, imports := range g {
		name, ours := strings.CutPrefix(importer, modulePath)
		if !ours {
			continue
		}
		entry := entryFor(name)
		if entry == "" {
			faults = append(faults, name+" has no entry")
			continue
		}
		for _, imported := range imports {
			target, ours := strings.CutPrefix(imported, modulePath)
			switch {
			case ours && !listed(allowed[entry], target):
				faults = append(faults, fmt.Sprintf("%s may not import %s", name, target))
			case !ours && listed(pure.packages, name) && !listed(pure.imports, target):
				faults = append(faults, fmt.Sprintf("%s is pure, and may not import %s", name, target))
			}
		}
		if !listed(light.packages, name) {
			continue
		}
		for dependency := range g.dependencies(importer, map[string]bool{}) {
			if listed(light.without, dependency) {
				faults = append(faults, fmt.Sprintf("%s must build without %s", name, dependency))
			}
		}
	}
	slices.Sort(faults)
	return faults
}

func (g graph) dependencies(of string, found map[string]bool) map[string]bool {
	for _, imported := range g[of] {
		if !found[imported] {
			found[imported] = true
			g.dependencies(imported, found)
		}
	}
	return found
}

func TestPackagesImportOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	g := loadGraph(t)
	for _, fault := range g.faults() {
		t.Errorf("%s; see imports_allowed_test.go", fault)
	}

	unused := maps.Clone(allowed)
	for importer := range g {
		if name, ours := strings.CutPrefix(importer, modulePath); ours {
			delete(unused, entryFor(name))
		}
	}
	for entry := range unused {
		t.Errorf("the entry %s holds for no package", entry)
	}
}

func TestAnImportThatIsNotListedIsFound(t *testing.T) {
	const m = modulePath
	for want, g := range map[string]graph{
		"actors/internal/driver is pure, and may not import os":        {m + "actors/internal/driver": {"os"}},
		"persistence may not import actors/session":                    {m + "persistence": {m + "actors/session"}},
		"actors/internal/store may not import internal/front/protocol": {m + "actors/internal/store": {m + "internal/front/protocol"}},
		"internal/model/slots may not import actors":                   {m + "internal/model/slots": {m + "actors"}},
		"actors/internal/fresh has no entry":                           {m + "actors/internal/fresh": nil},
		"internal/fresh has no entry":                                  {m + "internal/fresh": nil},
		"client must build without github.com/nats-io/nats.go":         {m + "client": {"x.org/y"}, "x.org/y": {"github.com/nats-io/nats.go"}},
	} {
		if got := g.faults(); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// A reader must be able to take in the folders of internal, and package actors, at a glance.
func TestTheTreeStaysSmall(t *testing.T) {
	const maxInternalFolders, maxActorsLines = 20, 2000
	folders, err := os.ReadDir(filepath.Join(rig.ModuleRoot(), "internal"))
	rig.Must(t, err)
	if len(folders) > maxInternalFolders {
		t.Errorf("internal has %d folders, and may have %d", len(folders), maxInternalFolders)
	}

	files, err := filepath.Glob(filepath.Join(rig.ModuleRoot(), "actors", "*.go"))
	rig.Must(t, err)
	lines := 0
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			source, err := os.ReadFile(file)
			rig.Must(t, err)
			lines += bytes.Count(source, []byte("\n"))
		}
	}
	if lines == 0 || lines > maxActorsLines {
		t.Errorf("package actors has %d lines, and may have %d", lines, maxActorsLines)
	}
}
