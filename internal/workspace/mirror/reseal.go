package mirror

import "github.com/troupe/troupe/internal/secret"

// Resealed returns r with its credentials as reseal has replaced them.
func (r Repository) Resealed(reseal secret.Resealer) Repository {
	a, _ := parseAddress(r.URL) // Admit has checked it.
	r.Sealed = reseal(r.Sealed, a.site())
	return r
}
