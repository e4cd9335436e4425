package tool

import (
	"path/filepath"

	"github.com/troupe/troupe/internal/tool/outputs"
)

// checkKept sets t.kept if t is in the kept output of the session or its relatives. It fails for
// kept output that is out of reach. path is t as the model has spelled it.
func (env *Env) checkKept(t *target, path string) error {
	if !outputs.MayName(t.real) {
		return nil
	}
	own, _, err := follow(env.Outputs.Path())
	if err != nil {
		return fileError(path, err)
	}
	folder := filepath.Dir(t.real)
	_, isOwn := relative(own, t.real)
	onThisNode := filepath.Dir(folder) == filepath.Dir(own)
	// A relative's folder cannot be listed, since it has output that the session was never told of.
	inherited := env.Outputs.Inherits(filepath.Base(folder))
	switch {
	case t.info != nil && (isOwn || (onThisNode && inherited)):
		t.kept = true
	case onThisNode && !isOwn && !inherited:
		return failf("The output in %s belongs to another session, and cannot be read from this one.", path)
	case t.info == nil || inherited || filepath.Base(folder) == filepath.Base(own):
		return failf("The output in %s is no longer available. It is kept for a limited time, and only on the "+
			"machine that ran the call. Repeat the call if you need it and that is safe.", path)
	}
	return nil
}
