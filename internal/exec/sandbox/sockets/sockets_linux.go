package sockets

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

// A Socket is a row of a table in /proc/net.
type Socket struct {
	Inode   uint64
	Address netip.AddrPort // of TCP
	Kind    int            // of a Unix socket
	Listens bool           // of a Unix socket
	Name    string         // of a Unix socket; "@" stands for a zero byte
}

// TCPServers lists the machine's listening sockets.
func TCPServers() (servers []Socket) {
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
			servers = append(servers, Socket{Inode: inode, Address: netip.AddrPortFrom(addr.Unmap(), uint16(number))})
		}
	}
	return servers
}

// Unix lists the machine's Unix sockets.
func Unix() (sockets []Socket) {
	const flagsAt, kindAt, inodeAt, nameAt, listening = 3, 4, 6, 7, "00010000"
	for row := range rows("/proc/net/unix") {
		if len(row) <= inodeAt {
			continue // A name has a line break in it.
		}
		kind, _ := strconv.ParseInt(row[kindAt], 16, 32)
		inode, _ := strconv.ParseUint(row[inodeAt], 10, 64)
		sockets = append(sockets, Socket{
			Inode: inode, Kind: int(kind), Listens: row[flagsAt] == listening, Name: strings.Join(row[nameAt:], " "),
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

// ServersAt returns the sockets that may take a connection to an address.
func ServersAt(to netip.AddrPort) []Socket {
	var exact, wildcard []Socket
	for _, s := range TCPServers() {
		switch addr := s.Address.Addr(); {
		case s.Address == to:
			exact = append(exact, s)
		case s.Address.Port() == to.Port() && addr.IsUnspecified() && (addr.Is6() || to.Addr().Is4()):
			wildcard = append(wildcard, s)
		}
	}
	if len(exact) > 0 {
		return exact // The kernel prefers those.
	}
	return wildcard
}

// IsConnected reports whether a TCP socket has a peer.
func IsConnected(inode uint64) bool {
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
