package wire

import (
	"encoding/json"
	"strings"
)

// The commands that a relay forwards, each with the type of its data.
const (
	SendMessage       = "send_message"       // Message
	PermissionRespond = "permission_respond" // PermissionReply
	QuestionReply     = "question_reply"     // Answers
	QuestionReject    = "question_reject"    // Answers, with only RequestID
	Interrupt         = "interrupt"          // no data
	ListCommands      = "list_commands"      // Bare, answered with SlashCommands
	SendCommand       = "send_command"       // Invocation
	ListModels        = "list_models"        // Bare, answered with Models
	ExitCLI           = "exit_cli"           // Bare
	CreateSession     = "create_session"     // Creation, answered with Created
	SuggestionAccept  = "suggestion_accept"  // only Kilo's host knows it
	SuggestionDismiss = "suggestion_dismiss" // only Kilo's host knows it
)

// UnknownCommand, followed by a name, is a host's error for a command it lacks.
const UnknownCommand = "unknown command: "

// The relay's errors that are strings.
const (
	OwnerNotFound = "Session owner not found"
	Disconnected  = "CLI disconnected"
)

// The codes of the relay's structured errors.
const (
	CommandNotAllowed     = "COMMAND_NOT_ALLOWED"
	InvalidCommand        = "INVALID_COMMAND"
	SessionAccessDenied   = "SESSION_ACCESS_DENIED"
	SessionOwnerChanged   = "SESSION_OWNER_CHANGED"
	CommandExpired        = "COMMAND_EXPIRED"
	PendingCommandLimit   = "PENDING_COMMAND_LIMIT"
	CommandAlreadyPending = "COMMAND_ALREADY_PENDING"
	CatalogRequestPending = "CATALOG_REQUEST_PENDING"
	CatalogTooLarge       = "CATALOG_TOO_LARGE"
	UpgradeRequired       = "CLI_UPGRADE_REQUIRED"
)

// An Error is a response's structured error. Source is "relay" for the relay's own errors, or
// "cli" when the relay replaces a host's error that was not a string.
type Error struct {
	Source  string `json:"source"`
	Code    string `json:"code,omitzero"`
	Message string `json:"message"`
}

// Bare is the data of a strict command that takes no arguments. A command is strict if its
// data must have ProtocolVersion set to [Version], and no unknown keys.
type Bare struct {
	ProtocolVersion int `json:"protocolVersion"`
}

// A Model names a model. In JSON it is an object, or a string that names a model of the
// provider "kilo".
type Model struct {
	ProviderID string `json:"providerID"`
	ModelID    string `json:"modelID"`
}

// UnmarshalJSON reads either form.
func (m *Model) UnmarshalJSON(data []byte) error {
	var name string
	if err := json.Unmarshal(data, &name); err == nil {
		*m = Model{ProviderID: "kilo", ModelID: strings.TrimPrefix(name, "kilocode/")}
		return nil
	}
	type plain Model
	return json.Unmarshal(data, (*plain)(m))
}

// A Message is a prompt.
type Message struct {
	SessionID string `json:"sessionID"`
	Parts     []Part `json:"parts"`
	Agent     string `json:"agent,omitzero"`
	Model     *Model `json:"model,omitzero"`
	Variant   string `json:"variant,omitzero"`
}

// A Part is a piece of a prompt. Its Type is "text".
type Part struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// A PermissionReply answers an approval with "once", "always" or "reject".
type PermissionReply struct {
	RequestID string `json:"requestID"`
	Reply     string `json:"reply"`
	Message   string `json:"message,omitzero"`
}

// Answers holds the chosen options for each question, in the order of the questions.
type Answers struct {
	RequestID string     `json:"requestID"`
	Answers   [][]string `json:"answers,omitzero"`
}

// An Invocation runs a slash command. It is strict.
type Invocation struct {
	ProtocolVersion int    `json:"protocolVersion"`
	Command         string `json:"command"`
	Arguments       string `json:"arguments"`
	MessageID       string `json:"messageID,omitzero"`
	Model           *Model `json:"model,omitzero"`
	Variant         string `json:"variant,omitzero"`
}

// A Creation asks for a root session. It is strict.
type Creation struct {
	ProtocolVersion int           `json:"protocolVersion"`
	Agent           string        `json:"agent,omitzero"`
	Model           *ModelVariant `json:"model,omitzero"`
	OrgID           string        `json:"orgId,omitzero"`
}

// A ModelVariant is a model in a [Creation], where the variant is inside it.
type ModelVariant struct {
	ProviderID string `json:"providerID"`
	ModelID    string `json:"modelID"`
	Variant    string `json:"variant,omitzero"`
}

// Created answers a [Creation].
type Created struct {
	ProtocolVersion int    `json:"protocolVersion"`
	SessionID       string `json:"sessionID"`
}

// SlashCommands answers list_commands, sorted by name.
type SlashCommands struct {
	ProtocolVersion int            `json:"protocolVersion"`
	Commands        []SlashCommand `json:"commands"`
}

// A SlashCommand is something that send_command runs. Hints is never nil.
type SlashCommand struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitzero"`
	Agent       string   `json:"agent,omitzero"`
	Model       string   `json:"model,omitzero"`
	Source      string   `json:"source,omitzero"`
	Hints       []string `json:"hints"`
	Subtask     bool     `json:"subtask,omitzero"`
}

// Models answers list_models.
type Models struct {
	ProtocolVersion int        `json:"protocolVersion"`
	All             []Provider `json:"all"`
	// Default maps a provider's id to the id of its default model.
	Default      map[string]string `json:"default"`
	Connected    []string          `json:"connected"`
	Failed       []string          `json:"failed"`
	Truncated    bool              `json:"truncated"`
	CurrentModel *Selection        `json:"currentModel,omitzero"`
	DefaultModel *Model            `json:"defaultModel,omitzero"`
	// Agents is Troupe's addition: the visible primary agents.
	Agents []Agent `json:"agents,omitzero"`
}

// A Provider is a model provider. Models is keyed by model id.
type Provider struct {
	ID     string               `json:"id"`
	Name   string               `json:"name"`
	Models map[string]ModelInfo `json:"models"`
}

// ModelInfo describes a model. Only the keys of Variants matter.
type ModelInfo struct {
	ID         string              `json:"id"`
	ProviderID string              `json:"providerID"`
	Name       string              `json:"name"`
	Variants   map[string]struct{} `json:"variants,omitzero"`
}

// A Selection is the model of a session.
type Selection struct {
	Model   Model  `json:"model"`
	Variant string `json:"variant,omitzero"`
}

// An Agent describes an agent that a session can be created with.
type Agent struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
}
