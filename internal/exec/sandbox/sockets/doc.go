// Package sockets lists the sockets in this process's network, from the tables in /proc/net.
//
// A table that cannot be read counts as empty, since a machine may have no IPv6.
package sockets
