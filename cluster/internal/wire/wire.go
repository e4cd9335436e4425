// Package wire holds the messages between nodes, which wire.proto describes.
//
// It guarantees that every envelope names its sender's protocol version and data format,
// in fields that all versions can read.
package wire

//go:generate go -C generate run . ../wire.proto

import (
	"fmt"

	"github.com/troupe/troupe/persistence"
)

// Protocol is the version of the messages in wire.proto, and of the rules for their use.
const Protocol = 1

// SetSender fills in the sender's address and versions, and returns e.
func (e *Envelope) SetSender(address string) *Envelope {
	e.From = address
	e.Protocol = Protocol
	e.Format = persistence.FormatVersion
	return e
}

// CheckVersion returns an error unless the sender has this node's protocol and format.
func (e *Envelope) CheckVersion() error {
	if e.GetProtocol() == Protocol && e.GetFormat() == persistence.FormatVersion {
		return nil
	}
	return fmt.Errorf("node %s has protocol version %d and data format %d, and this node has %d and %d: "+
		"run the same release of troupe on all nodes",
		e.GetFrom(), e.GetProtocol(), e.GetFormat(), Protocol, persistence.FormatVersion)
}
