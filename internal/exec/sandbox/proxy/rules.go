package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxName is the longest name that DNS has.
const maxName = 253

// hostName matches a name whose last label begins with a letter. So neither a mistyped address
// passes for one, nor a spelling such as 0x7f000001 that another proxy might take for an address.
var hostName = regexp.MustCompile(`^([\w-]+\.)*[a-z][\w-]*$`)

// localhost holds the addresses of that name, which is never looked up.
var localhost = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Rules are the entries of sandbox.network. The zero value allows nothing.
type Rules []rule

// A rule has either a name or a prefix.
type rule struct {
	name   string // "example.com", "*.example.com" or "*"
	prefix netip.Prefix
	port   uint16 // 0 for every port
}

// Parse reads entries of sandbox.network. Each is a name, "*.example.com" for the names
// beneath one, "*" for all that is public, an address or a CIDR range, with an optional port.
func Parse(entries ...string) (Rules, error) {
	var rules Rules
	for _, entry := range entries {
		parsed, err := parseEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("%.100q %w", entry, err)
		}
		rules = append(rules, parsed...)
	}
	return rules, nil
}

func parseEntry(entry string) (Rules, error) {
	if strings.Contains(entry, "://") {
		return nil, errors.New(`is a URL; give only its host, such as "example.com" or "example.com:8443"`)
	}
	host, port, err := cutPort(strings.TrimSpace(entry))
	if err != nil {
		return nil, err
	}
	if prefix, ok := parsePrefix(host); ok {
		return Rules{{prefix: prefix, port: port}}, nil
	}
	name := canonicalName(host)
	if name == "localhost" {
		v4, v6 := netip.PrefixFrom(localhost[0], 32), netip.PrefixFrom(localhost[1], 128)
		return Rules{{prefix: v4, port: port}, {prefix: v6, port: port}}, nil
	}
	if name != "*" && !isName(strings.TrimPrefix(name, "*.")) {
		return nil, errors.New(`is not a host name, a pattern such as "*.example.com", an address or a CIDR range`)
	}
	return Rules{{name: name, port: port}}, nil
}

func cutPort(entry string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(entry)
	if err != nil {
		return strings.Trim(entry, "[]"), 0, nil //nolint:nilerr // The entry has no port.
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return "", 0, errors.New("has a port that is not a number from 1 to 65535")
	}
	return host, uint16(number), nil
}

func parsePrefix(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), addr.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

func canonicalName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func isName(name string) bool { return len(name) <= maxName && hostName.MatchString(name) }

func (r rule) hasPort(port uint16) bool { return r.port == 0 || r.port == port }

func (rules Rules) listsName(name string, port uint16) bool {
	return isName(name) && slices.ContainsFunc(rules, func(r rule) bool {
		suffix, isPattern := strings.CutPrefix(r.name, "*")
		return r.hasPort(port) && (r.name == name || isPattern && strings.HasSuffix(name, suffix))
	})
}

// hasName reports whether a rule spells a name out.
func (rules Rules) hasName(name string, port uint16) bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.name == name && r.hasPort(port) })
}

// listsAddress reports whether a rule covers an address. If that lies in a private range, the rule
// must lie there too, so that neither "*" nor 0.0.0.0/0 opens the local network.
func (rules Rules) listsAddress(to netip.AddrPort, private netip.Prefix) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		if r.name == "*" {
			return r.hasPort(to.Port()) && !private.IsValid()
		}
		return r.hasPort(to.Port()) && r.prefix.Contains(to.Addr()) && r.prefix.Bits() >= private.Bits()
	})
}

// Loopback returns what the rules list of the machine's loopback. Port 0 stands for every port.
// Clients send no proxy their requests for those, so a sandbox must lead there by other means.
func (rules Rules) Loopback() []netip.AddrPort {
	var listed []netip.AddrPort
	for _, r := range rules {
		addr := r.prefix.Addr()
		if r.prefix.Contains(localhost[0]) {
			addr = localhost[0]
		}
		to := netip.AddrPortFrom(addr, r.port)
		if addr.IsLoopback() && (Rules{r}).listsAddress(to, reservedRange(addr)) {
			listed = append(listed, to)
		}
	}
	return listed
}
