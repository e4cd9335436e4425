package js

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/tidwall/gjson"
)

const providedNamespace = "troupe"

// provided maps the imports that work with no package installed to their code.
var provided = map[string]string{
	"@opencode/plugin":                "runtime/package.mjs",
	"@opencode/plugin/promise":        "runtime/package.mjs",
	"@opencode/plugin/promise/index":  "runtime/package.mjs",
	"@opencode/plugin/rpc":            "runtime/package.mjs",
	"@opencode/plugin/promise/plugin": "runtime/package.mjs",
	"@opencode/plugin/promise/tool":   "runtime/package.mjs",
}

func loadProvided(args api.OnLoadArgs) (api.OnLoadResult, error) {
	text, err := runtimeFiles.ReadFile(args.Path)
	return api.OnLoadResult{Contents: new(string(text)), Loader: api.LoaderJS}, err
}

// ownLookup marks a call of esbuild's resolver, which comes back to resolve.
type ownLookup struct{}

func (c *compiler) lookUp(specifier, dir string, kind api.ResolveKind) (api.ResolveResult, bool) {
	found := c.build.Resolve(specifier, api.ResolveOptions{ResolveDir: dir, Kind: kind, PluginData: ownLookup{}})
	return found, len(found.Errors) == 0
}

// resolve compiles in the plugin's own files, and leaves installed packages
// where they are: they may need their native parts and data files.
func (c *compiler) resolve(args api.OnResolveArgs) (api.OnResolveResult, error) {
	specifier := args.Path
	switch {
	case args.PluginData == ownLookup{}:
		return api.OnResolveResult{}, nil
	case args.Kind == api.ResolveEntryPoint:
		return c.resolveEntry(specifier)
	case specifier == "bun" || strings.HasPrefix(specifier, "bun:"):
		return api.OnResolveResult{External: true}, nil
	}
	if u, err := url.Parse(specifier); err == nil && u.Scheme == "file" {
		specifier = u.Path
	}
	found, ok := c.lookUp(specifier, args.ResolveDir, args.Kind)
	switch {
	case !ok:
		return c.resolveMissing(specifier, args)
	case found.External || found.Namespace != "file":
		return api.OnResolveResult{}, nil
	case !staysInPlace(specifier, found.Path):
		return api.OnResolveResult{Path: found.Path}, nil
	}
	c.watch(found.Path)
	if args.Kind == api.ResolveJSRequireCall || args.Kind == api.ResolveJSRequireResolve {
		return api.OnResolveResult{Path: found.Path, External: true}, nil
	}
	if packageName(specifier) == "effect" {
		if schema, ok := c.lookUp("effect/Schema", args.ResolveDir, args.Kind); ok {
			c.mu.Lock()
			c.effect = fileURL(schema.Path)
			c.mu.Unlock()
		}
	}
	return api.OnResolveResult{Path: fileURL(found.Path), External: true}, nil
}

// staysInPlace reports whether an import is left out of the bundle: a native module, or
// JavaScript from an installed package.
func staysInPlace(specifier, file string) bool {
	ext := filepath.Ext(file)
	if ext == ".node" {
		return true
	}
	installed := !isPath(specifier) && strings.Contains(file, "/node_modules/")
	return installed && slices.Contains([]string{".js", ".mjs", ".cjs"}, ext)
}

func (c *compiler) resolveMissing(specifier string, args api.OnResolveArgs) (api.OnResolveResult, error) {
	c.watch(candidates(specifier, args.ResolveDir)...)
	file, ok := provided[specifier]
	switch {
	case ok:
		return api.OnResolveResult{Path: file, Namespace: providedNamespace}, nil
	case args.Kind != api.ResolveJSImportStatement:
		return api.OnResolveResult{External: true}, nil // It fails only if it is reached.
	case isPath(specifier):
		return api.OnResolveResult{}, fmt.Errorf("cannot find %q", specifier)
	}
	return api.OnResolveResult{}, fmt.Errorf("cannot find %q: install it, since Troupe installs no packages", specifier)
}

// resolveEntry prefers a package's or a folder's "server" entry to its main one.
func (c *compiler) resolveEntry(target string) (api.OnResolveResult, error) {
	name := target
	dir := c.dir
	if filepath.IsAbs(target) {
		dir = "/"
		if info, err := os.Stat(target); err == nil && info.IsDir() {
			manifest, _ := c.read(filepath.Join(target, "package.json")) // A folder needs none.
			if own := gjson.GetBytes(manifest, "name").Str; own != "" && gjson.GetBytes(manifest, "exports").Exists() {
				name = own
				dir = target
			}
		}
	}
	for _, specifier := range []string{name + "/server", name} {
		if found, ok := c.lookUp(specifier, dir, api.ResolveJSImportStatement); ok && !found.External {
			c.entry = found.Path
			return api.OnResolveResult{Path: found.Path}, nil
		}
	}
	c.watch(candidates(target, c.dir)...)
	if filepath.IsAbs(target) {
		return api.OnResolveResult{}, fmt.Errorf("there is no plugin at %s", target)
	}
	return api.OnResolveResult{}, fmt.Errorf(
		"cannot find the package %q from %s: install it there, since Troupe installs no packages", target, c.dir)
}

// candidates returns the files whose creation could make an import resolve.
func candidates(specifier, dir string) (files []string) {
	if isPath(specifier) {
		if !filepath.IsAbs(specifier) {
			specifier = filepath.Join(dir, specifier)
		}
		return spellings(specifier)
	}
	name := packageName(specifier)
	// A package manager installs beside a package.json. The importer's folder
	// and the one above it are where a user would begin one.
	for depth := 0; ; depth, dir = depth+1, filepath.Dir(dir) {
		if depth < 2 || isPackageRoot(dir) {
			root := filepath.Join(dir, "node_modules", name)
			files = append(files, filepath.Join(root, "package.json"))
			if exists(root) { // It is half installed.
				files = append(files, spellings(filepath.Join(dir, "node_modules", specifier))...)
				files = append(files, declaredFiles(root)...)
			} else {
				files = append(files, filepath.Join(root, "index.js"))
			}
		}
		if dir == filepath.Dir(dir) {
			return files
		}
	}
}

func isPackageRoot(dir string) bool {
	return exists(filepath.Join(dir, "package.json")) || exists(filepath.Join(dir, "node_modules"))
}

// spellings returns the files that an import of a path may mean.
func spellings(file string) []string {
	files := []string{file}
	if ext := filepath.Ext(file); ext == ".js" || ext == ".mjs" || ext == ".cjs" {
		return append(files, strings.TrimSuffix(file, "js")+"ts")
	}
	for _, ext := range []string{".ts", ".tsx", ".js", ".jsx", ".json"} {
		files = append(files, file+ext, filepath.Join(file, "index"+ext))
	}
	return files
}

// declaredFiles returns the files that a package names for its main entry.
func declaredFiles(root string) (files []string) {
	manifest, _ := os.ReadFile(filepath.Join(root, "package.json")) // Without one, it names none.
	var collect func(_, value gjson.Result) bool
	collect = func(key, value gjson.Result) bool {
		switch {
		case strings.HasPrefix(key.Str, "./"):
			// A subpath export is not the main entry.
		case value.Type == gjson.String:
			files = append(files, filepath.Join(root, value.Str))
		case value.Type == gjson.JSON:
			value.ForEach(collect)
		}
		return true
	}
	gjson.GetBytes(manifest, "[main,exports]").ForEach(collect)
	return files
}

func isPath(specifier string) bool {
	return strings.HasPrefix(specifier, ".") || filepath.IsAbs(specifier)
}

func packageName(specifier string) string {
	parts := strings.Split(specifier, "/")
	if strings.HasPrefix(specifier, "@") && len(parts) > 1 {
		return path.Join(parts[:2]...)
	}
	return parts[0]
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
