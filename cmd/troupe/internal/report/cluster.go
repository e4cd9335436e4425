package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/port"
)

// Cluster returns tables of a cluster's nodes and of its log's partitions.
func Cluster(st port.Status) string {
	if st.Self == "" {
		return "This host is a single node, and part of no cluster.\n"
	}
	var b strings.Builder
	if !st.Quorum {
		fmt.Fprintf(&b, "%s has no quorum and takes no writes. What follows may be out of date.\n\n", st.Self)
	}
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tROLE\tSTATE\tBUSY SESSIONS\tURL")
	for _, n := range st.Nodes {
		role := "worker"
		if n.Voter {
			role = "voter"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", n.Address, role, n.State, n.Sessions, cmp.Or(n.URL, "-"))
	}
	if len(st.Logs) > 0 {
		fmt.Fprintln(table, "\nLOG\tLEADER\tREPLICAS BEHIND\tDAMAGED\tSCRUBBED")
	}
	for _, l := range st.Logs {
		scrubbed := "-"
		if l.ScrubAge > 0 {
			scrubbed = fmt.Sprint(time.Duration(l.ScrubAge)*time.Second, " ago")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
			l.Name, cmp.Or(l.Leader, "none"), addresses(l.Behind), addresses(l.Damaged), scrubbed)
	}
	_ = table.Flush() // A Builder does not fail.
	return term.Clean(b.String())
}

func addresses(list []string) string { return cmp.Or(strings.Join(list, " "), "-") }
