package broker

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	metaGroup = "_meta_"

	// The subjects on which the servers run Raft. The formats take a group's name.
	raftSubjects       = "$NRG.>"
	groupSubjects      = "$NRG.*.%s"
	voteRequestSubject = "$NRG.V.%s"
)

// A gate limits a voter's part in Raft. NATS has no setting for that, so the gate
// is made of the permissions on the routes to the other voters.
type gate struct {
	// unproven groups follow and vote, but their requests for votes reach nobody.
	unproven map[string]bool
	// lost groups take no part at all. The metadata's group stands for all groups.
	lost map[string]string
}

func (g gate) permissions() *server.RoutePermissions {
	// Direct gets stay on their server, so that each voter decides who reads its replica.
	unsent := []string{fmt.Sprintf(server.JSDirectMsgGetT, ">")}
	var unheard []string
	for _, group := range slices.Sorted(maps.Keys(g.unproven)) {
		unsent = append(unsent, fmt.Sprintf(voteRequestSubject, group))
	}
	for _, group := range slices.Sorted(maps.Keys(g.lost)) {
		if group == metaGroup {
			unsent = append(unsent, raftSubjects)
			continue
		}
		// Replies go to subjects that all groups share, so this one must not hear the requests.
		unheard = append(unheard, fmt.Sprintf(groupSubjects, group))
		unsent = append(unsent, fmt.Sprintf(groupSubjects, group))
	}
	return &server.RoutePermissions{
		Export: &server.SubjectPermission{Deny: unsent},
		Import: &server.SubjectPermission{Deny: unheard},
	}
}

// routes keeps the permissions of a running server's routes.
type routes struct {
	server  *server.Server
	options Options
	// initial is what the server started with, and current what it has now.
	initial, current *server.RoutePermissions
	// reloaded is the time of the last reload, and reached the routes that it found.
	reloaded time.Time
	reached  []uint64
}

// canReload reports whether the server can get to wanted without a restart. A reload
// reaches every route only if all that it does is to let more subjects out.
func (r *routes) canReload(wanted *server.RoutePermissions) bool {
	for _, subject := range wanted.Export.Deny {
		if !slices.Contains(r.current.Export.Deny, subject) {
			return false
		}
	}
	return slices.Equal(wanted.Import.Deny, r.current.Import.Deny)
}

// permit gives all routes the wanted permissions, for which canReload must hold.
func (r *routes) permit(wanted *server.RoutePermissions) error {
	list, err := r.server.Routez(nil)
	if err != nil {
		return err
	}
	var ids []uint64
	missed := false
	for _, route := range list.Routes {
		ids = append(ids, route.Rid)
		if route.Start.Before(r.reloaded) && !slices.Contains(r.reached, route.Rid) {
			missed = true
		}
	}
	if missed {
		// A reload skips a route that is still shaking hands, and tells the others only
		// what has changed. So the whole change is made again.
		if err := r.server.ReloadOptions(serverOptions(r.options, r.initial)); err != nil {
			return err
		}
	} else if slices.Equal(wanted.Export.Deny, r.current.Export.Deny) {
		return nil
	}
	if err := r.server.ReloadOptions(serverOptions(r.options, wanted)); err != nil {
		return err
	}
	r.current = wanted
	r.reloaded = time.Now()
	r.reached = ids
	return nil
}
