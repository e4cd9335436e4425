package session

// These names are part of the storage format.

func (Created) EventType() string            { return "created" }
func (Changed) EventType() string            { return "changed" }
func (DeleteRequested) EventType() string    { return "delete.requested" }
func (Deleted) EventType() string            { return "deleted" }
func (Admitted) EventType() string           { return "inbox.admitted" }
func (ExecutionRequested) EventType() string { return "execution.requested" }
func (DeliveryChanged) EventType() string    { return "inbox.changed" }
func (Dropped) EventType() string            { return "inbox.dropped" }
func (Delivered) EventType() string          { return "inbox.delivered" }
func (Noted) EventType() string              { return "noted" }
func (ExecutionStarted) EventType() string   { return "execution.started" }
func (ExecutionEnded) EventType() string     { return "execution.ended" }
func (StepStarted) EventType() string        { return "step.started" }
func (PartStarted) EventType() string        { return "part.started" }
func (Delta) EventType() string              { return "part.delta" }
func (PartEnded) EventType() string          { return "part.ended" }
func (ToolCalled) EventType() string         { return "tool.called" }
func (StepStreamed) EventType() string       { return "step.streamed" }
func (RetryScheduled) EventType() string     { return "retry.scheduled" }
func (ToolStarted) EventType() string        { return "tool.started" }
func (ToolSettled) EventType() string        { return "tool.settled" }
func (StepEnded) EventType() string          { return "step.ended" }
func (Asked) EventType() string              { return "request.asked" }
func (Answered) EventType() string           { return "request.answered" }
func (JobStarted) EventType() string         { return "job.started" }
func (JobEnded) EventType() string           { return "job.ended" }
func (CancelRequested) EventType() string    { return "cancelling" }
func (Cancelled) EventType() string          { return "cancelled" }
func (Suspended) EventType() string          { return "suspended" }
func (Recovered) EventType() string          { return "recovered" }
func (Held) EventType() string               { return "held" }
func (Resumed) EventType() string            { return "resumed" }
