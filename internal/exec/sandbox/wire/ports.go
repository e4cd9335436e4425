package wire

import "net/netip"

// A PortsQuery goes to a box at the level workspace that shares the machine's network.
type PortsQuery struct {
	Open   []netip.AddrPort // what its commands may connect to from now on
	Server netip.AddrPort   // what Ports.Serves is about
}

// Ports answers a PortsQuery.
type Ports struct {
	Serves  bool             // one of the box's commands listens there
	Refused []netip.AddrPort // the connections refused since the last answer
}
