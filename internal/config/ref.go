package config

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
)

// ParseModel reads "provider/name" or "provider/name#variant".
func ParseModel(s string) (session.ModelRef, error) {
	ref, ok := parseRef(s)
	if !ok {
		return ref, fmt.Errorf("the model %.100q is not of the form provider/name", s)
	}
	return ref, nil
}
