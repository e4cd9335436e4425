package policy

// Environ returns the variables that lead programs to the group's private folders.
func (p *Policy) Environ() []string {
	var environ []string
	if p.Home != "" {
		environ = append(environ, "HOME="+p.Home,
			"XDG_CONFIG_HOME="+p.Home+"/.config", "XDG_CACHE_HOME="+p.Home+"/.cache",
			"XDG_DATA_HOME="+p.Home+"/.local/share", "XDG_STATE_HOME="+p.Home+"/.local/state")
	}
	if p.Temp != "" {
		environ = append(environ, "TMPDIR="+p.Temp, "TMP="+p.Temp, "TEMP="+p.Temp, "XDG_RUNTIME_DIR="+p.Temp)
	}
	return environ
}
