package driver

// The simulation's rules hold only at some moments, which these let it find.

func (d *Driver) Unwritten() bool { return d.unwritten() }
func (d *Driver) InDoubt() bool   { return d.doubt != nil }
func (d *Driver) Joining() bool   { return d.join != nil }

func (d *Driver) OnlyDraining() bool { return d.join != nil && d.join.toStop == noChildren }
