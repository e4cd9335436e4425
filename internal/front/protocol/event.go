package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Event is a frame of /api/event or of /api/experimental/session/{id}/log.
type Event struct {
	ID       string          `json:"id,omitempty"`
	Created  session.Millis  `json:"created,omitempty"`
	Type     string          `json:"type"`
	Location Location        `json:"location,omitzero"`
	Data     json.RawMessage `json:"data,omitempty"`
	// Durable is set on the events that the log replays.
	Durable *Durable `json:"durable,omitempty"`

	// AggregateID and Seq are set only on [EventLogSynced], which has no other data.
	AggregateID string  `json:"aggregateID,omitempty"`
	Seq         *uint64 `json:"seq,omitempty"`
}

// Durable is an event's place in its session's log. Seq rises, with gaps.
type Durable struct {
	AggregateID string `json:"aggregateID"`
	Seq         uint64 `json:"seq"`
	Version     int    `json:"version"`
}

// The types of event, each with the type of its data.
const (
	EventConnected = "server.connected" // an empty object
	EventLogSynced = "log.synced"       // none

	EventCreated     = "session.created"          // CreatedData
	EventRenamed     = "session.renamed"          // RenamedData
	EventMetadata    = "session.metadata.updated" // MetadataData
	EventPermissions = "session.permissions"      // PermissionsData
	EventArchived    = "session.archived"         // SessionRef
	EventUnarchived  = "session.unarchived"       // SessionRef
	EventDeleted     = "session.deleted"          // SessionRef
	EventUsage       = "session.usage.updated"    // UsageData
	EventForked      = "session.forked"           // ForkedData
	EventViewed      = "session.viewed"           // ViewedData

	EventAgentSelected = "session.agent.selected"       // AgentSelectedData
	EventModelSelected = "session.model.selected"       // ModelSelectedData
	EventMoved         = "session.moved"                // MovedData
	EventInstructions  = "session.instructions.updated" // InstructionsData

	EventCompactionStarted = "session.compaction.started" // CompactionData
	EventCompactionDelta   = "session.compaction.delta"   // CompactionDeltaData
	EventCompactionEnded   = "session.compaction.ended"   // CompactionData
	EventCompactionFailed  = "session.compaction.failed"  // CompactionData

	EventRevertStaged    = "session.revert.staged"    // RevertData
	EventRevertCleared   = "session.revert.cleared"   // RevertData
	EventRevertCommitted = "session.revert.committed" // RevertData

	EventEnqueued        = "session.inbox.enqueued"         // InboxData
	EventDelivered       = "session.inbox.delivered"        // InboxData
	EventItemCancelled   = "session.inbox.cancelled"        // InboxData
	EventDeliveryChanged = "session.inbox.delivery.changed" // InboxData

	EventExecutionStarted     = "session.execution.started"     // ExecutionData
	EventExecutionSucceeded   = "session.execution.succeeded"   // ExecutionData
	EventExecutionFailed      = "session.execution.failed"      // ExecutionData
	EventExecutionInterrupted = "session.execution.interrupted" // ExecutionData

	EventStepStarted  = "session.step.started"    // StepStartedData
	EventStepStreamed = "session.step.streamed"   // StepRef
	EventStepEnded    = "session.step.ended"      // StepEndedData
	EventStepFailed   = "session.step.failed"     // StepEndedData
	EventRetry        = "session.retry.scheduled" // RetryData

	EventTextStarted      = "session.text.started"      // PartData
	EventTextDelta        = "session.text.delta"        // DeltaData
	EventTextEnded        = "session.text.ended"        // PartData
	EventReasoningStarted = "session.reasoning.started" // PartData
	EventReasoningDelta   = "session.reasoning.delta"   // DeltaData
	EventReasoningEnded   = "session.reasoning.ended"   // PartData

	EventToolInputStarted = "session.tool.input.started" // ToolStartedData
	EventToolInputEnded   = "session.tool.input.ended"   // ToolInputData
	EventToolCalled       = "session.tool.called"        // ToolData
	EventToolProgress     = "session.tool.progress"      // ToolProgressData
	EventToolSuccess      = "session.tool.success"       // ToolData
	EventToolFailed       = "session.tool.failed"        // ToolData

	EventShellCreated = "shell.created" // ShellCreatedData
	EventShellExited  = "shell.exited"  // ShellExitedData

	EventPermissionAsked   = "permission.asked"   // Permission
	EventPermissionReplied = "permission.replied" // PermissionRepliedData
	EventFormCreated       = "form.created"       // FormCreatedData
	EventFormReplied       = "form.replied"       // FormSettledData
	EventFormCancelled     = "form.cancelled"     // FormSettledData

	EventWorktrees    = "worktree.updated"      // ProjectRef
	EventModels       = "model.updated"         // an empty object
	EventProviders    = "provider.updated"      // an empty object
	EventMCPStatus    = "mcp.status.changed"    // MCPData
	EventMCPResources = "mcp.resources.changed" // MCPData
)
