package uplink

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/relay/wire"
)

// decode reads the data of a command that is not strict.
func (c *command) decode(into any) error {
	err := json.Unmarshal(c.Data, into)
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return c.invalidData(wrong.Field + " has the wrong type")
	}
	return c.invalidData("it is not of the expected form")
}

func (c *command) invalidData(problem string) error {
	return fmt.Errorf("invalid %s data: %s", c.Command, problem)
}

// decodeStrict reads the data of a strict command, and reports whether it is valid: it
// has the protocol's version, and no other keys than the given ones.
func decodeStrict[T any](data json.RawMessage, keys ...string) (value T, ok bool) {
	if !hasOnly(data, append(keys, "protocolVersion")...) {
		return value, false
	}
	var bare wire.Bare
	if err := json.Unmarshal(data, &bare); err != nil || bare.ProtocolVersion != wire.Version {
		return value, false
	}
	err := json.Unmarshal(data, &value)
	return value, err == nil
}

// isBare reports whether data is valid for a strict command that takes no arguments.
func isBare(data json.RawMessage) bool {
	_, ok := decodeStrict[wire.Bare](data)
	return ok
}

// hasOnly reports whether data is an object that has no null value, and no other keys than
// the given ones. Package json alone would ignore the case of a key, and read null as absent.
func hasOnly(data json.RawMessage, keys ...string) bool {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil || members == nil {
		return false
	}
	for key, value := range members {
		if !slices.Contains(keys, key) || string(value) == "null" {
			return false
		}
	}
	return true
}
