package driver

// The simulation's rules hold only at some moments, which these let it find.

func (d *Driver) Unwritten() bool { return len(d.backlog) > 0 || d.doubt != nil || d.join != nil }
func (d *Driver) InDoubt() bool   { return d.doubt != nil }
func (d *Driver) Joining() bool   { return d.join != nil }
