package rest

import "time"

// restartTimeout is how long a server may take to come back, from its last word
// that it is draining.
const restartTimeout = 2 * time.Minute

// Restarting reports whether a server has lately said that it is draining, so that
// its failures are probably those of a restart.
func (c *Client) Restarting() bool {
	said := c.saidDraining.Load()
	return said != nil && time.Since(*said) < restartTimeout
}

func (c *Client) noteDraining() { c.saidDraining.Store(new(time.Now())) }
