package port

// State is where a node stands.
type State string

// The states of a node. Only one that is Up is given sessions.
const (
	Joining  State = "joining"
	Up       State = "up"
	Draining State = "draining"
	Drained  State = "drained"
	// Restarting is a node that replaces its program, and keeps its sessions meanwhile.
	Restarting State = "restarting"
	// Skewed is a node whose clock is too far from the others'.
	Skewed State = "skewed"
	// Silent is a node that has stopped renewing a lease which still holds.
	Silent State = "silent"
	Down   State = "down"
)

// Status is a cluster as one node sees it.
type Status struct {
	// Self is the node's address. A host that is part of no cluster has none, and no nodes.
	Self string `json:"self"`
	// Quorum says that this node can write. Without it, the rest may be out of date.
	Quorum bool         `json:"quorum"`
	Nodes  []NodeStatus `json:"nodes"`
	Logs   []LogStatus  `json:"logs"`
}

// NodeStatus describes a node.
type NodeStatus struct {
	Address string `json:"address"`
	URL     string `json:"url,omitempty"`
	Voter   bool   `json:"voter"`
	State   State  `json:"state"`
	// Sessions counts the node's sessions that have work under way.
	Sessions int `json:"sessions"`
}

// LogStatus describes a partition of the replicated log.
type LogStatus struct {
	Name string `json:"name"`
	// Leader is empty during an election.
	Leader string `json:"leader"`
	// Behind names the replicas that are offline, still catching up, or not proven whole.
	Behind []string `json:"behind"`
	// Damaged names the replicas whose latest scrub found messages missing.
	Damaged []string `json:"damaged"`
	// ScrubAge is the longest that a replica has gone without a scrub, in seconds.
	ScrubAge int `json:"scrubAge"`
}

// Drain names a node that is to hand its sessions over.
type Drain struct {
	// Node is its cluster address.
	Node string `json:"node"`
	// Deadline, such as "10m", is how long from now running tools may take before they
	// are killed. It replaces an earlier one. A drain that was given none waits for them.
	Deadline string `json:"deadline,omitempty"`
}

// DrainStatus describes a node and its drain.
type DrainStatus struct {
	NodeStatus
	DrainProgress
}

// DrainProgress lists the tools that a drain waits for, and those that it has killed.
// The counts are of those for which the lists have no room.
type DrainProgress struct {
	Running     []ToolRun `json:"running"`
	MoreRunning int       `json:"moreRunning,omitempty"`
	Killed      []ToolRun `json:"killed"`
	MoreKilled  int       `json:"moreKilled,omitempty"`
	// Unsaved names the workspaces that have left without their last checkpoint, each with the cause.
	Unsaved []string `json:"unsaved,omitempty"`
}

// ToolRun is a call with effects, or a background job that one has left.
type ToolRun struct {
	Session string `json:"sessionID"`
	Call    string `json:"callID"`
	Tool    string `json:"tool"`
	// Command is the beginning of a shell's command.
	Command    string `json:"command,omitempty"`
	Background bool   `json:"background,omitempty"`
}
