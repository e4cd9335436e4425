package confine

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// maxPackageDepth is how far above a script its package's root is looked for.
const maxPackageDepth = 4

var (
	// toolchainParts are what a toolchain keeps beside its programs. The rest of that folder
	// stays closed, since ~/.cargo and the like also hold tokens.
	toolchainParts = []string{
		"lib", "lib64", "libexec", "include", "share", "ssl", "conf", "jmods", "release", "pyvenv.cfg", "versions", "installs",
	}
	scriptExtensions = []string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".php", ".pl", ".sh", ".jar"}
	// placeVariables name what toolchains must read: their own files, and the certificates that they trust.
	placeVariables = []string{
		"GOROOT", "JAVA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	}
	packageMarks = []string{"package.json", "pyproject.toml"}
)

// grants are paths that may be read, with the links that lead to them.
type grants struct {
	home   string
	routes []route
}

// sharedGrants returns what every workspace may read.
func sharedGrants(cfg *config.Config) *grants {
	g := &grants{home: cfg.Home}
	g.add(policy.System()...)
	for _, pattern := range policy.SystemPatterns() {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		g.add(matches...)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			g.addPrograms(filepath.Clean(dir))
		}
	}
	for _, name := range placeVariables {
		g.add(slices.DeleteFunc(filepath.SplitList(os.Getenv(name)), isRelative)...)
	}
	g.addProgram([]string{cfg.Shell.Path}, "/")
	g.addProgram(cfg.Shell.Wrapper, "/")
	for _, folder := range skillFolders(cfg) {
		g.add(folder)
		g.add(linksIn(folder)...)
	}
	// A pattern that fails is reported with the system prompt.
	instructions, _ := workspace.Files(workspace.Location{Root: "/"}, slices.DeleteFunc(slices.Clone(cfg.Instructions), isRelative))
	g.add(instructions...)
	if cfg.Dir != "" {
		g.add(joinEach(cfg.Dir, ruleFolders)...)
	}
	return g
}

func isRelative(path string) bool { return !filepath.IsAbs(path) }

// skillFolders returns the folders of the skills that every directory has.
func skillFolders(cfg *config.Config) []string {
	folders := slices.Concat(
		cfg.Layer().Skills,
		joinEach(cfg.Home, []string{".claude/skills", ".agents/skills"}),
		joinEach(cfg.Dir, []string{"skill", "skills"}),
	)
	return slices.DeleteFunc(folders, isRelative)
}

// add grants those of paths that exist, except one that would open the whole home.
func (g *grants) add(paths ...string) {
	for _, path := range paths {
		if to := routeOf(path); exists(to.real) && !g.holdsHome(to.real) {
			g.routes = append(g.routes, to)
		}
	}
}

func (g *grants) holdsHome(real string) bool {
	return real == "/" || filepath.IsAbs(g.home) && policy.Covers(real, realPath(g.home))
}

// addPrograms grants a folder on PATH, and the toolchains that its links lead to.
func (g *grants) addPrograms(dir string) {
	g.add(dir)
	g.addToolchain(dir)
	if real := realPath(dir); real == "/usr/bin" || real == "/usr/sbin" {
		return // They have thousands of links, which stay among the system's folders.
	}
	for _, link := range linksIn(dir) {
		g.addExecutable(link)
	}
}

// addToolchain grants what belongs to the programs in dir, if that is a toolchain's folder of programs.
func (g *grants) addToolchain(dir string) {
	prefix := filepath.Dir(dir)
	switch base := filepath.Base(dir); {
	case base != "bin" && base != "sbin" && base != "shims", g.holdsHome(realPath(prefix)):
	case filepath.Base(prefix) == ".local":
		g.add(filepath.Join(prefix, "lib")) // Its share has the data of all the user's programs.
	case exists(filepath.Join(prefix, "pkg", "tool")) && exists(filepath.Join(prefix, "src", "runtime")):
		g.add(prefix) // Go's root.
	case filepath.Base(prefix) == ".cargo":
		g.add(joinEach(filepath.Dir(prefix), []string{".rustup/toolchains", ".rustup/settings.toml"})...)
	default:
		g.add(joinEach(prefix, toolchainParts)...)
	}
}

// addExecutable grants a program or a script, with its toolchain or package. The links that
// lead to it go with each grant, so that all are dropped if a sandbox can change one.
func (g *grants) addExecutable(path string) {
	to := routeOf(path)
	real := to.real
	if info, err := os.Stat(real); err != nil || !info.Mode().IsRegular() {
		return
	}
	first := len(g.routes)
	g.add(path)
	dir := filepath.Dir(real)
	if filepath.Base(dir) == "bin" {
		g.add(dir)
		g.addToolchain(dir)
	}
	if slices.Contains(scriptExtensions, filepath.Ext(real)) {
		g.addPackage(dir)
	}
	for i := first; i < len(g.routes); i++ {
		g.routes[i].links = append(g.routes[i].links, to.links...)
	}
}

// addPackage grants the package that holds dir, and those that were installed with it.
func (g *grants) addPackage(dir string) {
	if above, _, found := strings.Cut(dir, "/node_modules/"); found {
		g.add(above + "/node_modules")
		return
	}
	for range maxPackageDepth {
		if len(existing(joinEach(dir, packageMarks))) > 0 {
			g.add(dir)
			return
		}
		dir = filepath.Dir(dir)
	}
}

// addProgram grants the program of argv, and the script that it is given. It starts in dir.
func (g *grants) addProgram(argv []string, dir string) {
	if len(argv) == 0 || argv[0] == "" {
		return
	}
	program := absolute(dir, argv[0])
	if !strings.Contains(argv[0], "/") {
		program, _ = exec.LookPath(argv[0]) // Starting it reports that it is missing.
	}
	// The Python of a virtual environment is a link, and its modules are beside the link.
	if bin := filepath.Dir(program); filepath.IsAbs(bin) && exists(filepath.Join(filepath.Dir(bin), "pyvenv.cfg")) {
		g.addPrograms(bin)
	}
	files := []string{program}
	isScript := func(arg string) bool { return slices.Contains(scriptExtensions, filepath.Ext(arg)) }
	if i := slices.IndexFunc(argv[1:], isScript); i >= 0 {
		files = append(files, absolute(dir, argv[1+i]))
	}
	for _, file := range slices.DeleteFunc(files, isRelative) {
		g.addExecutable(file)
	}
}

// addTo returns a copy of p that can also read what g grants.
func (g *grants) addTo(p *policy.Policy) *policy.Policy {
	wider := *p
	wider.Links = maps.Clone(p.Links)
	read := slices.Clone(p.Read)
	for _, to := range g.routes {
		if admit(&wider, to) && !covered(to.real, p.Write) {
			read = append(read, to.real)
		}
	}
	wider.Read = fewestGrants(read, p.Hidden)
	return &wider
}

// admit adds the links of a route to p, unless the route must not be granted: it leads
// to what is hidden, or through a link that the sandbox could have made.
func admit(p *policy.Policy, to route) bool {
	planted := func(link string) bool { return p.CheckWrite(link) == nil }
	if covered(to.real, p.Hidden) || slices.ContainsFunc(to.links, planted) {
		return false
	}
	for _, link := range to.links {
		p.Links[link] = realPath(link)
	}
	return true
}
