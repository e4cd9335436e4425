package protocol

// Error is the body of every failed request to a known route.
type Error struct {
	// Status is the HTTP status, which is not in the body.
	Status  int    `json:"-"`
	Tag     string `json:"_tag"`
	Message string `json:"message"`

	// Kind says which part of an invalid request is wrong.
	Kind string `json:"kind,omitempty"`
	// The other fields name what the error is about. Tag says which of them are set.
	SessionID     string   `json:"sessionID,omitempty"`
	MessageID     string   `json:"messageID,omitempty"`
	RequestID     string   `json:"requestID,omitempty"`
	ScheduleID    string   `json:"scheduleID,omitempty"`
	ID            string   `json:"id,omitempty"`
	Location      Location `json:"location,omitzero"`
	ProjectID     string   `json:"projectID,omitempty"`
	AgentID       string   `json:"agentID,omitempty"`
	IntegrationID string   `json:"integrationID,omitempty"`
	ProviderID    string   `json:"providerID,omitempty"`
	Command       string   `json:"command,omitempty"`
	Skill         string   `json:"skill,omitempty"`
	Server        string   `json:"server,omitempty"`
	Path          string   `json:"path,omitempty"`
	// Type is the cause of an RpcError, and Data its details.
	Type string `json:"type,omitempty"`
	Data Value  `json:"data,omitempty"`
	// ActualBytes and MaxBytes describe an instruction entry that is too large.
	ActualBytes int `json:"actualBytes,omitempty"`
	MaxBytes    int `json:"maxBytes,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// The tags of errors that OpenCode has too.
const (
	TagUnauthorized        = "UnauthorizedError"
	TagForbidden           = "ForbiddenError"
	TagInvalidRequest      = "InvalidRequestError"
	TagInvalidCursor       = "InvalidCursorError"
	TagSessionNotFound     = "SessionNotFoundError"
	TagScheduleNotFound    = "ScheduleNotFoundError"
	TagMessageNotFound     = "MessageNotFoundError"
	TagLocationNotFound    = "LocationNotFoundError"
	TagPermissionNotFound  = "PermissionNotFoundError"
	TagProjectNotFound     = "ProjectNotFoundError"
	TagWorktree            = "WorktreeError"
	TagFormNotFound        = "FormNotFoundError"
	TagFormInvalidAnswer   = "FormInvalidAnswerError"
	TagFormAlreadySettled  = "FormAlreadySettledError"
	TagAgentNotFound       = "AgentNotFoundError"
	TagIntegrationNotFound = "IntegrationNotFoundError"
	TagCredentialNotFound  = "CredentialNotFoundError"
	TagProviderNotFound    = "ProviderNotFoundError"
	TagCommandNotFound     = "CommandNotFoundError"
	TagSkillNotFound       = "SkillNotFoundError"
	TagMCPServerNotFound   = "McpServerNotFoundError"
	TagShellNotFound       = "ShellNotFoundError"
	TagFileNotFound        = "FileNotFoundError"
	TagEntryTooLarge       = "InstructionEntryValueTooLargeError"
	TagRPC                 = "RpcError"
	TagSessionBusy         = "SessionBusyError"
	TagConflict            = "ConflictError"
	TagUnavailable         = "ServiceUnavailableError"
	TagUnknown             = "UnknownError"
)

// The tags of errors that only Troupe has.
const (
	TagItemNotFound      = "InboxItemNotFoundError"
	TagWorkspaceNotFound = "WorkspaceNotFoundError"
	TagTooManyRequests   = "TooManyRequestsError"
)

// The parts of a request that can be invalid.
const (
	KindParams  = "Params"
	KindQuery   = "Query"
	KindHeaders = "Headers"
	KindPayload = "Payload"
	// KindSchedule is a schedule that is well formed, and cannot be kept.
	KindSchedule = "schedule"
)
