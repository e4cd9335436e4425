package agent

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/workspace"
)

// A managed workspace may have had other paths: on another node, or in the origin of a fork.
// A model goes on using those for a while, and they lead into a data folder that is not ours.

var (
	// contentKeys are the arguments that hold a text, where a path is only words.
	contentKeys = []string{"content", "oldString", "newString", "prompt", "description"}
	// shellSafe matches a path that means the same in a command, with quotes or without.
	shellSafe = regexp.MustCompile(`^[\pL\pN/._@+=:,%-]*$`)
)

// earlierRoots returns the paths by which a session may know its checkout, other than this node's.
func earlierRoots(state *lifecycle.State, c *directory.Checkout) []string {
	if c == nil {
		return nil
	}
	roots := []string{c.Directory}
	if c.CopyOf != "" && state.Info.Fork != nil {
		roots = append(roots, strings.TrimSuffix(c.Root, c.ID)+c.CopyOf)
	}
	if fork := state.Info.Fork; fork != nil && workspace.ManagedID(fork.Root) != "" {
		roots = append(roots, fork.Root)
	}
	for _, told := range state.Told {
		if workspace.ManagedID(told.Subject) == c.ID {
			roots = append(roots, told.Subject)
		}
	}
	return slices.DeleteFunc(roots, func(root string) bool { return root == c.Root })
}

// withLocalPaths returns a call's input with this node's paths in its path arguments and its command.
func (r *runner) withLocalPaths(input json.RawMessage) json.RawMessage {
	roots := earlierRoots(r.State, r.checkout)
	if len(roots) == 0 {
		return input
	}
	return replaceRoots(input, roots, r.checkout.Root)
}

// withLocalURIs returns a prompt's files with this node's paths.
func (r *runner) withLocalURIs(files []session.File) []session.File {
	roots := earlierRoots(r.State, r.checkout)
	files = slices.Clone(files)
	for i := range files {
		if len(roots) == 0 || !strings.HasPrefix(files[i].URI, "file:") {
			continue
		}
		if u, err := url.Parse(files[i].URI); err == nil {
			u.Path = replaceRoot(u.Path, roots, r.checkout.Root)
			files[i].URI = u.String()
		}
	}
	return files
}

func replaceRoots(input json.RawMessage, earlier []string, root string) json.RawMessage {
	var arguments map[string]json.RawMessage
	if json.Unmarshal(input, &arguments) != nil {
		return input // The tool says what is wrong with it.
	}
	pairs := []string{root, root} // An earlier root may be the end of this one.
	for _, old := range earlier {
		pairs = append(pairs, old, root)
	}
	inCommand := strings.NewReplacer(pairs...)
	changed := false
	for key, value := range arguments {
		var text string
		if json.Unmarshal(value, &text) != nil || slices.Contains(contentKeys, key) {
			continue
		}
		mapped := replaceRoot(text, earlier, root)
		if key == "command" {
			mapped = text
			if shellSafe.MatchString(root) { // Any other could turn one word into several.
				mapped = inCommand.Replace(text)
			}
		}
		if mapped != text {
			arguments[key], _ = json.Marshal(mapped) // Strings always encode.
			changed = true
		}
	}
	if changed {
		input, _ = json.Marshal(arguments) // So does what has just been decoded.
	}
	return input
}

// replaceRoot maps a path that begins with one of the earlier roots.
func replaceRoot(path string, earlier []string, root string) string {
	for _, old := range earlier {
		if rest, ok := strings.CutPrefix(path, old); ok {
			return root + rest
		}
	}
	return path
}
