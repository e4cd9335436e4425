package landlock

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

var tcpTables = []string{"/proc/net/tcp", "/proc/net/tcp6"}

// tcpInodeAt is the column of a socket's inode in those.
const tcpInodeAt = 9

// A machineSocket is a row of a table in /proc/net.
type machineSocket struct {
	inode   uint64
	address netip.AddrPort // of TCP
	kind    int            // of a Unix socket
	listens bool           // of a Unix socket
	name    string         // of a Unix socket; "@" stands for a zero byte
}

// tcpServers lists the machine's listening sockets.
func tcpServers() (servers []machineSocket) {
	const addressAt, stateAt, listening = 1, 3, "0A"
	for _, table := range tcpTables {
		for row := range rows(table) {
			if row[stateAt] != listening {
				break // Those come first, and the rest is slow to list.
			}
			host, port, _ := strings.Cut(row[addressAt], ":")
			words, _ := hex.DecodeString(host)
			for word := range slices.Chunk(words, 4) {
				binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
			}
			addr, _ := netip.AddrFromSlice(words)
			number, _ := strconv.ParseUint(port, 16, 16)
			inode, _ := strconv.ParseUint(row[tcpInodeAt], 10, 64)
			servers = append(servers, machineSocket{inode: inode, address: netip.AddrPortFrom(addr.Unmap(), uint16(number))})
		}
	}
	return servers
}

func unixSockets() (sockets []machineSocket) {
	const flagsAt, kindAt, inodeAt, nameAt, listening = 3, 4, 6, 7, "00010000"
	for row := range rows("/proc/net/unix") {
		if len(row) <= inodeAt {
			continue // A name has a line break in it.
		}
		kind, _ := strconv.ParseInt(row[kindAt], 16, 32)
		inode, _ := strconv.ParseUint(row[inodeAt], 10, 64)
		sockets = append(sockets, machineSocket{
			inode: inode, kind: int(kind), listens: row[flagsAt] == listening, name: strings.Join(row[nameAt:], " "),
		})
	}
	return sockets
}

// rows yields the fields of a table's lines, without its heading.
func rows(table string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		f, err := os.Open(table)
		if err != nil {
			return
		}
		defer f.Close()
		lines := bufio.NewScanner(f)
		lines.Scan()
		for lines.Scan() && yield(strings.Fields(lines.Text())) {
		}
	}
}

// serversAt returns the sockets that may take a connection to an address.
func serversAt(to netip.AddrPort) []machineSocket {
	var exact, wildcard []machineSocket
	for _, s := range tcpServers() {
		switch addr := s.address.Addr(); {
		case s.address == to:
			exact = append(exact, s)
		case s.address.Port() == to.Port() && addr.IsUnspecified() && (addr.Is6() || to.Addr().Is4()):
			wildcard = append(wildcard, s)
		}
	}
	if len(exact) > 0 {
		return exact // The kernel prefers those.
	}
	return wildcard
}

// isConnected reports whether a TCP socket has a peer.
func isConnected(inode uint64) bool {
	want := strconv.FormatUint(inode, 10)
	for _, table := range tcpTables {
		for row := range rows(table) {
			if row[tcpInodeAt] == want {
				return true
			}
		}
	}
	return false
}
