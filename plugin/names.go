package plugin

// HookName implements [Event].
func (*SessionFork) HookName() string { return "session.fork" }

// HookName implements [Event].
func (*SessionPrompt) HookName() string { return "session.prompt" }

// HookName implements [Event].
func (*SessionContext) HookName() string { return "session.context" }

// HookName implements [Event].
func (*SessionCompaction) HookName() string { return "session.compaction" }

// HookName implements [Event].
func (*SessionTitle) HookName() string { return "session.title" }

// HookName implements [Event].
func (*ModelRequest) HookName() string { return "session.model.request" }

// HookName implements [Event].
func (*HTTPRequest) HookName() string { return "session.http.request" }

// HookName implements [Event].
func (*HTTPResponse) HookName() string { return "session.http.response" }

// HookName implements [Event].
func (*SessionRetry) HookName() string { return "session.retry" }

// HookName implements [Event].
func (*ToolBefore) HookName() string { return "tool.execute.before" }

// HookName implements [Event].
func (*ToolAfter) HookName() string { return "tool.execute.after" }

// HookName implements [Event].
func (*PermissionEvaluate) HookName() string { return "permission.evaluate" }

// HookName implements [Event].
func (*ShellCreate) HookName() string { return "shell.create.before" }

// HookName implements [Event].
func (*ProviderClient) HookName() string { return "aisdk.sdk" }

// HookName implements [Event].
func (*ModelClient) HookName() string { return "aisdk.language" }

// HookName implements [Event].
func (*Commands) HookName() string { return "command.transform" }

// HookName implements [Event].
func (*Tools) HookName() string { return "tool.transform" }

// HookName implements [Event].
func (*Agents) HookName() string { return "agent.transform" }

// HookName implements [Event].
func (*Settings) HookName() string { return "settings.transform" }
