package demo

import (
	"context"

	"github.com/troupe/troupe/internal/front/protocol"
)

// showConsole says how to reach the web console. With Stay, it then waits for ctx.
func (d *demo) showConsole(ctx context.Context) {
	d.heading("The web console")
	d.say(d.host.url + "/  user " + protocol.User + ", password " + d.host.password)
	if !d.Stay {
		d.detail("It ends with the demo. To look around, run troupe demo --stay.")
		return
	}
	d.detail("It stays up until Ctrl-C.")
	<-ctx.Done()
}
