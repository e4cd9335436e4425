package js

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/plugin"
)

const (
	// maxSourceBytes bounds each file that is compiled.
	maxSourceBytes = 32 << 20
	// maxErrors is how many of the compiler's errors are reported.
	maxErrors = 5
)

// A Script is a plugin's sources, compiled into one module.
type Script struct {
	// Entry is the plugin's main file. It is empty if the target was not found.
	Entry string
	// Revision changes when a source does, or a missing import appears.
	Revision string
	// Watch lists the files on which Revision depends. Some of them do not
	// exist, and neither may their folders.
	Watch []string
	// Guards lists the hooks that can stop a tool call and that its sources name. If
	// the script does not load, this is the only way to tell that it is a guard.
	Guards []string

	code   []byte
	effect string // the URL of the "effect" package, if the script imports it
	err    error
}

// Compile compiles a target: the absolute path of a file or a folder, or the
// name of a package that resolves from dir. It runs none of the plugin's code.
// A script that does not compile still has a revision and files to watch, and
// [Script.Load] returns the error.
func Compile(target, dir string) *Script {
	c := &compiler{digests: map[string][sha256.Size]byte{}, guards: map[string]bool{}}
	result := api.Build(api.BuildOptions{
		EntryPoints:    []string{target},
		AbsWorkingDir:  "/",
		Outfile:        "/plugin.mjs",
		Bundle:         true,
		Format:         api.FormatESModule,
		Platform:       api.PlatformNode,
		Engines:        []api.Engine{{Name: api.EngineNode, Version: "20"}},
		Conditions:     []string{"node"}, // Without any, esbuild prefers builds that only bundlers can load.
		Loader:         map[string]api.Loader{".md": api.LoaderText},
		Sourcemap:      api.SourceMapInline,
		SourceRoot:     "/",
		SourcesContent: api.SourcesContentExclude,
		Plugins: []api.Plugin{{Name: "troupe", Setup: func(build api.PluginBuild) {
			c.build = build
			c.dir = dir
			build.OnResolve(api.OnResolveOptions{Filter: "."}, c.resolve)
			build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: "file"}, c.load)
			build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: providedNamespace}, loadProvided)
		}}},
	})
	s := &Script{
		Entry:  c.entry,
		Watch:  slices.Sorted(maps.Keys(c.digests)),
		Guards: slices.Sorted(maps.Keys(c.guards)),
		effect: c.effect,
	}
	if len(result.Errors) > 0 {
		s.err = compileError(result.Errors)
	} else {
		s.code = result.OutputFiles[0].Contents
	}
	sum := sha256.New()
	for _, path := range s.Watch {
		if digest := c.digests[path]; digest != [sha256.Size]byte{} {
			fmt.Fprintf(sum, "%q %x\n", path, digest)
		}
	}
	fmt.Fprintf(sum, "%v\n%s", s.err, s.code)
	s.Revision = fmt.Sprintf("%x", sum.Sum(nil)[:16])
	return s
}

// A compiler follows one build, whose callbacks run concurrently.
type compiler struct {
	build api.PluginBuild
	dir   string

	mu            sync.Mutex
	digests       map[string][sha256.Size]byte // zero for a file that cannot be read
	guards        map[string]bool
	entry, effect string
}

// read returns a file's content, and makes the revision depend on it.
func (c *compiler) read(path string) ([]byte, error) {
	data, info, err := safefile.ReadHead(path, maxSourceBytes, 0)
	if err == nil && info.Size() > maxSourceBytes {
		data = nil
		err = fmt.Errorf("%s is larger than %d MiB", path, maxSourceBytes>>20)
	}
	var digest [sha256.Size]byte
	if err == nil {
		digest = sha256.Sum256(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.digests[path] = digest
	return data, err
}

func (c *compiler) watch(paths ...string) {
	for _, path := range paths {
		_, _ = c.read(path) // The file may well be missing.
	}
}

var (
	ownPathPattern = regexp.MustCompile(`import\.meta|__dirname|__filename`)
	scriptLoaders  = map[string]api.Loader{
		".js": api.LoaderJS, ".mjs": api.LoaderJS, ".cjs": api.LoaderJS, ".jsx": api.LoaderJSX,
		".ts": api.LoaderTS, ".mts": api.LoaderTS, ".cts": api.LoaderTS, ".tsx": api.LoaderTSX,
	}
)

// load reads and decodes a source file. It replaces import.meta, __dirname and __filename
// with the file's own path, since they would otherwise name the compiled bundle.
func (c *compiler) load(args api.OnLoadArgs) (api.OnLoadResult, error) {
	data, err := c.read(args.Path)
	source := text.Decode(data)
	c.noteGuards(source)
	loader, isScript := scriptLoaders[filepath.Ext(args.Path)]
	if err != nil {
		return api.OnLoadResult{}, err
	}
	if !isScript {
		return api.OnLoadResult{}, nil // esbuild loads the file as usual.
	}
	if !ownPathPattern.MatchString(source) {
		return api.OnLoadResult{Contents: &source, Loader: api.LoaderDefault}, nil
	}
	file := quote(args.Path)
	dir := quote(filepath.Dir(args.Path))
	result := api.Transform(source, api.TransformOptions{
		Loader:     loader,
		Sourcefile: args.Path,
		Sourcemap:  api.SourceMapInline,
		Define: map[string]string{
			"import.meta.url":      quote(fileURL(args.Path)),
			"import.meta.main":     "false",
			"import.meta.filename": file,
			"import.meta.path":     file,
			"__filename":           file,
			"import.meta.dirname":  dir,
			"import.meta.dir":      dir,
			"__dirname":            dir,
		},
	})
	code := string(result.Code)
	return api.OnLoadResult{Contents: &code, Loader: api.LoaderJS, Errors: result.Errors}, nil
}

// guardSpellings finds each guard's hook in a source, also under OpenCode 1's name.
var guardSpellings = map[string]*regexp.Regexp{
	(*plugin.ToolBefore)(nil).HookName():         regexp.MustCompile(`execute\.before`),
	(*plugin.ShellCreate)(nil).HookName():        regexp.MustCompile(`create\.before`),
	(*plugin.PermissionEvaluate)(nil).HookName(): regexp.MustCompile(`permission\.(hook|ask)\b|hook\(\s*.evaluate\b`),
}

func (c *compiler) noteGuards(source string) {
	for hook, spelling := range guardSpellings {
		if spelling.MatchString(source) {
			c.mu.Lock()
			c.guards[hook] = true
			c.mu.Unlock()
		}
	}
}

func compileError(messages []api.Message) error {
	var lines []string
	for _, m := range messages[:min(len(messages), maxErrors)] {
		if at := m.Location; at != nil && at.Namespace != providedNamespace {
			m.Text = fmt.Sprintf("%s:%d:%d: %s", filepath.Join("/", at.File), at.Line, at.Column+1, m.Text)
		}
		lines = append(lines, m.Text)
	}
	if more := len(messages) - maxErrors; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

func quote(s string) string {
	quoted, _ := json.Marshal(s) // A string always has a JSON form.
	return string(quoted)
}
