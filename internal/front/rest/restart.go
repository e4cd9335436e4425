package rest

import "time"

// restartTimeout is how long a server may take to come back after it last reported that it is
// draining.
const restartTimeout = 2 * time.Minute

// Restarting reports whether a server has recently reported that it is draining, so that
// its failures are probably those of a restart.
func (c *Client) Restarting() bool {
	last := c.lastDraining.Load()
	return last != nil && time.Since(*last) < restartTimeout
}

func (c *Client) noteDraining() { c.lastDraining.Store(new(time.Now())) }
