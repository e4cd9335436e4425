package isolate

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// A kind is what a layer shows.
type kind int

const (
	scaffold kind = iota // a read-only folder that holds only the way to other layers
	hidden               // a scaffold that cannot be listed, or a file that cannot be opened
	readable             // the machine's file
	writable
	temporary // the group's temporary folder
	link
	processes
	terminals
	sharedMemory
)

// showsMachine reports whether all that the machine has beneath a path is seen there.
func (k kind) showsMachine() bool { return k == readable || k == writable }

// A layer is one mount or link of the root.
type layer struct {
	path   string
	kind   kind
	source string // what a link says, or the machine's path that is shown
	// covers says that the layer lies on a file of the machine, and not on a place made for it.
	covers bool
}

// plan returns the layers of p's root, each after those above it.
func plan(p *policy.Policy) []layer {
	wanted := wantedLayers(p)
	paths := slices.Sorted(maps.Keys(wanted))
	var layers []layer
	for _, path := range paths {
		l := wanted[path]
		l.path = path
		if path == "/" {
			layers = append(layers, l)
			continue
		}
		parent := nearest(layers, path)
		l.covers = parent.kind.showsMachine()
		leadsToGrant := func(other string) bool { return policy.Covers(path, other) && wanted[other].kind.showsMachine() }
		switch {
		case l.kind == parent.kind && l.kind != temporary, l.kind == link && l.covers:
			continue
		case l.kind == hidden && !l.covers && !slices.ContainsFunc(paths, leadsToGrant):
			continue
		}
		layers = append(layers, between(parent, path)...)
		layers = append(layers, l)
	}
	return layers
}

// nearest returns the deepest of layers that path lies in.
func nearest(layers []layer, path string) (found layer) {
	for _, l := range layers {
		if policy.Covers(l.path, path) && len(l.path) > len(found.path) {
			found = l
		}
	}
	return found
}

// between returns the layers that are needed on the way from parent down to path.
func between(parent layer, path string) (layers []layer) {
	for dir := filepath.Dir(path); dir != parent.path; dir = filepath.Dir(dir) {
		switch parent.kind {
		case writable:
			// A mount point cannot be renamed, which would make room for a new file at path.
			layers = slices.Insert(layers, 0, layer{path: dir, kind: writable, source: dir, covers: true})
		case temporary, sharedMemory:
			// Else a write beside a workspace in /tmp would seem to succeed.
			layers = []layer{{path: dir, kind: scaffold}}
		}
	}
	return layers
}

// wantedLayers returns a layer for each path that every root has, and for each that p names.
func wantedLayers(p *policy.Policy) map[string]layer {
	wanted := map[string]layer{
		"/":           {kind: scaffold},
		"/proc":       {kind: processes},
		"/dev/pts":    {kind: terminals},
		"/dev/shm":    {kind: sharedMemory},
		"/dev/ptmx":   {kind: link, source: "pts/ptmx"},
		"/dev/fd":     {kind: link, source: "/proc/self/fd"},
		"/dev/stdin":  {kind: link, source: "/proc/self/fd/0"},
		"/dev/stdout": {kind: link, source: "/proc/self/fd/1"},
		"/dev/stderr": {kind: link, source: "/proc/self/fd/2"},
	}
	if p.CheckRead("/") == nil {
		wanted["/dev"] = layer{kind: scaffold}
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		wanted["/dev/"+name] = layer{kind: readable, source: "/dev/" + name} // A device takes writes all the same.
	}
	if p.Temp != "" {
		for _, path := range []string{"/tmp", "/var/tmp", policy.ShortTemp} {
			wanted[path] = layer{kind: temporary, source: p.Temp}
		}
	}
	for path, real := range p.Links {
		wanted[path] = layer{kind: link, source: real}
	}
	for _, path := range slices.Concat(p.Read, p.Write, p.Hidden, p.Frozen, []string{p.Home, p.Temp}) {
		_, taken := wanted[path]
		switch {
		case path == "" || policy.Covers("/proc", path):
		case p.CheckWrite(path) == nil:
			wanted[path] = layer{kind: writable, source: path}
		case p.CheckRead(path) == nil:
			wanted[path] = layer{kind: readable, source: path}
		case !taken:
			wanted[path] = layer{kind: hidden}
		}
	}
	return wanted
}
