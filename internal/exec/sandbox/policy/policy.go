// Package policy says what the programs and the file tools of a session may reach.
//
// It is plain data, and the one source for all that enforces it: the sandbox of commands,
// the proxy, and the checks of the file tools.
package policy

// Level is how far a session is confined.
type Level string

const (
	// Off confines nothing.
	Off Level = "off"
	// Host allows all that the host's user can do, except to reach the host's own secrets.
	Host Level = "host"
	// Workspace allows only what a [Policy] lists.
	Workspace Level = "workspace"
)

// Policy is one sandbox. Its paths are absolute and hold no symbolic link, and each covers
// what is beneath it. Where several cover a file, the longest decides.
type Policy struct {
	Level Level `json:"level"`
	// Hidden can be neither read nor changed: the data folder, config files and key files.
	// A path that does not exist cannot be created.
	Hidden []string `json:"hidden,omitempty"`
	// Frozen cannot be changed, and grants nothing: what the host or a person's own git
	// will run or obey later.
	Frozen []string `json:"frozen,omitempty"`
	// Pinned are the symbolic links by which the host reaches those. At the level Host they
	// cannot be removed or replaced.
	Pinned []string `json:"pinned,omitempty"`
	// Wrapped says that commands start with shell.wrapper, which may make namespaces.
	Wrapped bool `json:"wrapped,omitempty"`
	// Spare is a folder beneath a hidden one, where the level Host may keep empty folders.
	Spare string `json:"spare,omitempty"`

	// Member changes only what a [Denial] advises, and so stays on the host.
	Member bool `json:"-"`

	// These apply at every level, and only in a managed workspace.

	// Checkout is the workspace's root, which lies in the data folder. Write has it too.
	Checkout string `json:"checkout,omitempty"`
	// Unset names the variables that commands do not get, and Set has those that they do.
	Unset []string `json:"unset,omitempty"`
	Set   []string `json:"set,omitempty"`

	// The rest applies at the level Workspace only.

	// Group names the programs that see each other's processes and ports.
	Group string `json:"group,omitempty"`
	// Read can be read and run, and Write can be changed too. The level Host obeys them
	// as well, for a folder in a frozen or a hidden one.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Git is the part of Frozen that belongs to the checkout, and so changes as work goes on. A group
	// that has a command running keeps the old list, so that it keeps its processes and ports.
	Git []string `json:"git,omitempty"`
	// Links has the real path of each symbolic link on the way to a granted path, such as /bin.
	// They grant nothing, but a sandbox with a root of its own needs them.
	Links map[string]string `json:"links,omitempty"`
	// Home and Temp are the group's private folders, which it can change.
	Home string `json:"home,omitempty"`
	Temp string `json:"temp,omitempty"`
	// Network lists the hosts that the proxy lets the group reach.
	Network []string `json:"network,omitempty"`
}
