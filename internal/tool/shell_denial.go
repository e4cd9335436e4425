package tool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/workspace"
)

// The limits on explaining a command's errors: the paths that are looked up, and the notes.
const (
	maxSuspects    = 64
	maxDenialNotes = 3
)

// A symptom is the kind of error that a line of output reports.
type symptom int

const (
	// missing is what namespaces make of a path that the sandbox leaves out.
	missing symptom = iota + 1
	forbidden
	readOnly
)

var (
	permissionErrors = []string{"permission denied", "operation not permitted", "eacces", "eperm"}

	pathErrors = []struct {
		symptom symptom
		texts   []string
	}{
		{readOnly, []string{"read-only file system", "device or resource busy", "erofs", "ebusy"}},
		{forbidden, permissionErrors},
		{missing, []string{"no such file", "directory nonexistent", "enoent", "cannot find module", "can't cd to", ": not found"}},
	}
	sudoErrors = []string{"no new privileges", "must be owned by uid 0", "is owned by uid 65534", "effective uid is not 0"}
	// gitErrors come from a hidden file in a checkout, which is a device where mounts hide it.
	gitErrors     = []string{"can only add regular files", "unsupported file type", "unable to index file"}
	kernelTools   = []string{"mount:", "umount:", "unshare:", "nsenter:", "bwrap:", "mknod:"}
	networkErrors = []string{
		"network is unreachable", "enetunreach", "could not resolve host", "temporary failure in name resolution", "eai_again",
	}
)

const (
	rightsNote = `The sandbox gives a command no further rights, such as those of sudo or mount; ` +
		`only "sandbox.level": "off" in the host's config allows them.`
	gitNote = `Git cannot read a file that the sandbox hides. Leave it out, as in git add -A -- ':!FILE', ` +
		`and ask the user to move it out of the checkout.`
	networkNote = `The sandbox reaches only the hosts in "sandbox.network" of the host's config, ` +
		`and only through the proxy that $HTTPS_PROXY names.`
)

// denialNotes explains those errors in a command's output that the sandbox has caused. dir is
// where the command started. The kernel does not say what it has refused, so each path in an
// error is checked against the policy, and against what the host's user could do without it.
func (env *Env) denialNotes(output, dir string) []string {
	if !env.Sandbox.Confines() {
		return nil
	}
	e := explainer{env: env, dir: dir, proxyExplained: strings.Contains(output, "sandbox.network")}
	for line := range strings.Lines(output) {
		if len(e.notes) >= maxDenialNotes || e.suspects >= maxSuspects {
			break
		}
		e.explain(line)
	}
	return e.notes
}

// withDenials adds the notes of [Env.denialNotes] to the failure of a program.
func (env *Env) withDenials(err error) error {
	for _, note := range env.denialNotes(err.Error(), env.Directory) {
		err = fmt.Errorf("%w\n%s", err, note)
	}
	return err
}

type explainer struct {
	env            *Env
	dir            string
	proxyExplained bool
	suspects       int
	notes          []string
}

func (e *explainer) add(note string) {
	if note != "" && len(e.notes) < maxDenialNotes && !slices.Contains(e.notes, note) {
		e.notes = append(e.notes, note)
	}
}

func (e *explainer) explain(line string) {
	lower := strings.ToLower(line)
	says := func(texts []string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(lower, text) })
	}
	program, _, _ := strings.Cut(lower, " ")
	switch {
	case program == "sudo:" && says(sudoErrors),
		slices.Contains(kernelTools, program) && os.Geteuid() == 0 && says(permissionErrors):
		e.add(rightsNote)
		return
	case e.env.Sandbox.Level == policy.Workspace && !e.proxyExplained && says(networkErrors):
		e.add(networkNote)
		return
	case says(gitErrors):
		e.explainPaths(line, forbidden)
		if slices.ContainsFunc(e.notes, func(note string) bool { return strings.HasPrefix(note, "The sandbox hides") }) {
			e.add(gitNote)
		}
		return
	}
	for _, kind := range pathErrors {
		if says(kind.texts) {
			e.explainPaths(line, kind.symptom)
			return
		}
	}
}

func (e *explainer) explainPaths(line string, s symptom) {
	for _, path := range pathsIn(line) {
		e.suspects++
		if e.suspects > maxSuspects {
			return
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(e.dir, path)
		}
		note, _ := workspace.Lookup(filepath.Dir(path), func() (string, error) { return e.env.denialNote(path, s), nil })
		e.add(note)
	}
}

// pathsIn returns what may name a file in an error, such as `cat: a/b: Permission denied`
// or `EACCES: permission denied, open '/a b'`.
func pathsIn(line string) (paths []string) {
	isQuote := func(r rune) bool { return strings.ContainsRune("'\"`‘’", r) }
	for i, part := range strings.Split(strings.TrimSpace(line), ": ") {
		for _, piece := range strings.FieldsFunc(part, isQuote) {
			words := strings.Fields(piece)
			isProgram := i == 0 && len(words) == 1 && piece == part // As in "/bin/sh: ...".
			switch {
			case isProgram:
			case len(words) == 1, strings.HasPrefix(piece, "/"):
				paths = append(paths, strings.TrimSpace(piece))
			default:
				paths = append(paths, slices.DeleteFunc(words, func(w string) bool { return !strings.Contains(w, "/") })...)
			}
		}
	}
	return paths
}

// denialNote returns the sandbox's part in an error about path, or "" if it has none.
func (env *Env) denialNote(path string, s symptom) string {
	real, _, err := follow(path)
	if err != nil || env.differsForCommands(path) {
		return ""
	}
	existing := real
	for unix.Access(existing, unix.F_OK) != nil && existing != "/" {
		existing = filepath.Dir(existing)
	}
	refusal := env.Sandbox.CheckRead(real)
	mode := uint32(unix.R_OK)
	if s == readOnly || s == forbidden && (refusal == nil || existing != real) {
		refusal = env.Sandbox.CheckWrite(real)
		mode = unix.W_OK
	}
	denial, denied := errors.AsType[*policy.Denial](refusal)
	switch {
	case !denied:
		return ""
	case s == missing && existing != real && (existing != filepath.Dir(real) || env.commandsSee(existing)):
		return "" // It would be missing without the sandbox too.
	case s != readOnly && unix.Access(existing, mode) != nil:
		return "" // The host's user may not use it either.
	case denial.Reason == policy.IsHidden && outputs.MayName(real) && existing == real:
		return "The sandbox keeps commands out of the host's data folder. Use the read or the grep tool for " + real
	case existing == real:
		return capitalized(denial.Error()) + "."
	}
	return capitalized(denial.Error()) + "." + env.tempAdvice(denial)
}

// differsForCommands reports whether path may mean another file to the host than to a command.
func (env *Env) differsForCommands(path string) bool {
	if env.Sandbox.Level == policy.Workspace {
		return policy.Covers("/proc", path) || policy.Covers("/dev", path)
	}
	return policy.Covers("/proc/self", path) || policy.Covers("/dev", path)
}

// commandsSee reports whether a folder exists in the sandbox, if only on the way to another.
func (env *Env) commandsSee(dir string) bool {
	p := env.Sandbox
	leadsOn := func(granted string) bool { return policy.Covers(dir, granted) }
	return dir == "/tmp" || p.CheckRead(dir) == nil || slices.ContainsFunc(slices.Concat(p.Read, p.Write), leadsOn)
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
