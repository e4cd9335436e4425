// Package offer names two types of package directory for the HTTP API and the uplink.
package offer

import "github.com/troupe/troupe/internal/directory"

type (
	// Offer is [directory.Offer].
	Offer = directory.Offer
	// Change is [directory.Change].
	Change = directory.Change
)
