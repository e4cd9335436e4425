package formatter

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
)

// maxManifest bounds a project's file that is searched for a formatter's name.
const maxManifest = 1 << 20

// A builtin is a formatter that needs no config. Its lists are separated by spaces.
type builtin struct {
	name, extensions string
	// command comes before the file. Its program is looked for in the project's bin, then in PATH.
	command, bin string
	// needs lists files of which the project must have one, unless it is empty. "file:text"
	// is a file that holds the text.
	needs string
	// runsProject says that it is the project's own program, or loads code that the project names.
	runsProject bool
}

const (
	scripts  = ".js .jsx .mjs .cjs .ts .tsx .mts .cts"
	webFiles = scripts + " .html .htm .css .scss .sass .less .vue .svelte .json .jsonc .yaml .yml .toml .xml .md .mdx .graphql .gql"
	ruby     = ".rb .rake .gemspec .ru"
	npmBin   = "node_modules/.bin"
)

// builtins are OpenCode's, in its order.
var builtins = []builtin{
	{name: "gofmt", extensions: ".go", command: "gofmt -w"},
	{name: "mix", extensions: ".ex .exs .eex .heex .leex .neex .sface", command: "mix format", runsProject: true},
	{name: "oxfmt", extensions: scripts, command: "oxfmt", bin: npmBin, needs: `package.json:"oxfmt"`, runsProject: true},
	{
		name: "prettier", extensions: webFiles, command: "prettier --write",
		bin: npmBin, needs: `package.json:"prettier"`, runsProject: true,
	},
	{
		name: "biome", extensions: webFiles, command: "biome format --write",
		bin: npmBin, needs: "biome.json biome.jsonc", runsProject: true,
	},
	{name: "zig", extensions: ".zig .zon", command: "zig fmt"},
	{
		name: "clang-format", extensions: ".c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .ino .C .H",
		command: "clang-format -i", needs: ".clang-format",
	},
	{name: "ktlint", extensions: ".kt .kts", command: "ktlint -F"},
	{
		name: "ruff", extensions: ".py .pyi", command: "ruff format",
		needs: "ruff.toml .ruff.toml pyproject.toml:ruff requirements.txt:ruff Pipfile:ruff",
	},
	{name: "air", extensions: ".R", command: "air format", runsProject: true}, // Go's "air" builds and runs the project.
	{name: "uv", extensions: ".py .pyi", command: "uv format --", runsProject: true},
	{name: "rubocop", extensions: ruby, command: "rubocop --autocorrect", runsProject: true},
	{name: "standardrb", extensions: ruby, command: "standardrb --fix", runsProject: true},
	{name: "htmlbeautifier", extensions: ".erb", command: "htmlbeautifier"},
	{name: "dart", extensions: ".dart", command: "dart format"},
	{name: "ocamlformat", extensions: ".ml .mli", command: "ocamlformat -i", needs: ".ocamlformat"},
	{name: "terraform", extensions: ".tf .tfvars", command: "terraform fmt"},
	{name: "latexindent", extensions: ".tex", command: "latexindent -w -s"},
	{name: "gleam", extensions: ".gleam", command: "gleam format"},
	{name: "shfmt", extensions: ".sh .bash", command: "shfmt -w"},
	{name: "nixfmt", extensions: ".nix", command: "nixfmt"},
	{name: "rustfmt", extensions: ".rs", command: "rustfmt", runsProject: true}, // rust-toolchain.toml may name any program.
	{name: "pint", extensions: ".php", command: "pint", bin: "vendor/bin", needs: `composer.json:laravel/pint`, runsProject: true},
	{name: "ormolu", extensions: ".hs", command: "ormolu -i"},
	{name: "cljfmt", extensions: ".clj .cljs .cljc .edn", command: "cljfmt fix --quiet", runsProject: true},
	{name: "dfmt", extensions: ".d", command: "dfmt -i"},
}

// find returns b's command, or nil if it is not installed or the project does not use it.
func (b builtin) find(p project) []string {
	if b.needs != "" && !slices.ContainsFunc(strings.Fields(b.needs), p.has) {
		return nil
	}
	argv := append(strings.Fields(b.command), placeholder)
	programs := []string{argv[0]}
	if b.bin != "" {
		programs = append(p.paths(filepath.Join(b.bin, argv[0])), argv[0])
	}
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			argv[0] = path
			return argv
		}
	}
	return nil
}

// A project is the folders from a file's own up to the workspace's root.
type project struct{ root, dir string }

// paths returns name in each of the folders, innermost first. A file outside the workspace has none.
func (p project) paths(name string) (paths []string) {
	rel, err := filepath.Rel(p.root, p.dir)
	if err != nil || !filepath.IsLocal(rel) {
		return nil
	}
	for ; rel != "."; rel = filepath.Dir(rel) {
		paths = append(paths, filepath.Join(p.root, rel, name))
	}
	return append(paths, filepath.Join(p.root, name))
}

// has reports whether the project meets one of a builtin's needs.
func (p project) has(need string) bool {
	name, text, _ := strings.Cut(need, ":")
	return slices.ContainsFunc(p.paths(name), func(path string) bool {
		data, _, err := safefile.ReadHead(path, maxManifest, 0)
		return err == nil && bytes.Contains(data, []byte(text))
	})
}
