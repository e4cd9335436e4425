package proxy

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// reserved lists the ranges that do not lead to the public internet. The first match counts.
var reserved = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "127.0.0.0/8", // this machine
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", // local networks
		"169.254.0.0/16", "192.0.0.0/24", "168.63.129.16/32", // the link, and the clouds' own services
		"224.0.0.0/3",            // multicast, broadcast and unassigned
		"2001::/32", "2002::/16", // tunnels to an IPv4 address
		"::/3", "4000::/2", "8000::/1", // all of IPv6 but global unicast
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

// nat64 is how a network without IPv4 reaches the address in the last four bytes.
var nat64 = netip.PrefixFrom(netip.AddrFrom16([16]byte{1: 0x64, 2: 0xff, 3: 0x9b}), 96)

// reservedRange returns the reserved range that addr is in, or the zero value.
func reservedRange(addr netip.Addr) netip.Prefix {
	if nat64.Contains(addr) {
		inner := netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
		if !reservedRange(inner).IsValid() {
			return netip.Prefix{}
		}
	}
	for _, r := range reserved() {
		if r.Contains(addr) {
			return r
		}
	}
	return netip.Prefix{}
}

// privateRange is like reservedRange, but also counts the machine's own public addresses,
// since no firewall stands before the services there.
func privateRange(addr netip.Addr) netip.Prefix {
	if r := reservedRange(addr); r.IsValid() {
		return r
	}
	if isOwn(addr) {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	return netip.Prefix{}
}

func isOwn(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // A service manager may forbid asking.
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

// isNeighbour reports whether addr is another machine's on a local network. Whoever answers
// for a name chooses its address, so no name alone opens this machine or a cloud's credentials.
func isNeighbour(addr netip.Addr) bool {
	// These clouds serve credentials at an address of a local network: Alibaba, AWS, Google and Oracle.
	credentials := []string{"100.100.100.200/32", "fd00:ec2::/32", "fd20:ce::/32", "fd00:c1::/32"}
	contains := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	local := addr.IsPrivate() || contains("100.64.0.0/10")
	return local && !slices.ContainsFunc(credentials, contains) && !isOwn(addr)
}
