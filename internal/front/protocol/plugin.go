package protocol

// The events about plugins and what they offer.
const (
	EventPlugins  = "plugin.updated"  // an empty object
	EventAgents   = "agent.updated"   // an empty object
	EventCommands = "command.updated" // an empty object
	EventToast    = "tui.toast.show"  // ToastData
)

// TagRPCInternal is the tag of an RPC's failure that is not the caller's fault.
const TagRPCInternal = "RpcInternalError"

// Plugin is a plugin of a location.
type Plugin struct {
	ID       string         `json:"id,omitempty"`
	Source   PluginSource   `json:"source"`
	Features PluginFeatures `json:"features"`
	State    PluginState    `json:"state"`
}

// PluginSource says where a plugin comes from.
type PluginSource struct {
	// Type is "builtin", "sdk", "local" with a Path, or "package" with a Target.
	Type   string `json:"type"`
	Path   string `json:"path,omitempty"`
	Target string `json:"target,omitempty"`
}

// PluginFeatures says what a plugin provides.
type PluginFeatures struct {
	Server bool `json:"server,omitempty"`
	RPC    bool `json:"rpc,omitempty"`
}

// PluginState says whether a plugin works.
type PluginState struct {
	// Status is "active", or "failed" with an Error. Ref identifies the error in the host's log.
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	Ref    string `json:"ref,omitempty"`
}

// RPCInput is the body of a call to a plugin.
type RPCInput struct {
	Input Value `json:"input,omitempty"`
}

// RPCOutput is the answer to an [RPCInput].
type RPCOutput struct {
	Output Value `json:"output,omitempty"`
}

// ToastData is a message for a user interface to show.
type ToastData struct {
	Title   string `json:"title,omitempty"`
	Message string `json:"message"`
	Variant string `json:"variant"`
	// Duration is in milliseconds. Without it the client chooses.
	Duration int64 `json:"duration,omitempty"`
}
