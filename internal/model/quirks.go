package model

// Quirks is how an endpoint differs from the plain form of its protocol. The zero value has none.
type Quirks struct {
	// SignedCalls says that a step's first tool call is refused unless it carries a signature.
	SignedCalls bool
	// KeyHeader carries the API key in place of the protocol's own header.
	KeyHeader string
	// RawPredict says that Vertex AI serves the model's own protocol at a path that names the model.
	RawPredict bool
	// PlainResults says that a result in Gemini's protocol can have neither media nor an id of ours.
	PlainResults bool
	// NoGIFs turns images of that type into notes.
	NoGIFs bool

	// The next few are for Converse, which passes on the rules of each model.

	// CachePoints says that the model caches only what a request marks. Others refuse the marks.
	CachePoints bool
	// RichResults says that a tool's result can have a status, images and documents.
	RichResults bool
	// ToolBlocksAlone says that text cannot share a message with calls or results.
	ToolBlocksAlone bool
	// UnboundedHighEffort says that a high effort of reasoning rules out generation settings.
	UnboundedHighEffort bool
	// EffortField is the path of the field for the effort of reasoning, unless it is Anthropic's.
	EffortField string
}

// The services that rows name.
var (
	googleAI    = service{hosts: words{"generativelanguage.googleapis.com"}}
	azureOpenAI = service{packages: []string{PackageAzure, PackageAzureChat, PackageAzureResponses}}
	mantle      = service{packages: []string{PackageMantle + "/messages"}}
	vercel      = service{
		packages: []string{PackageVercel, PackageVercel + "/chat", PackageVercel + "/messages", PackageVercel + "/responses"},
		hosts:    words{"ai-gateway.vercel.sh"},
	}
	gemini    = service{packages: []string{PackageGoogle, PackageVertex}}
	vertexRaw = service{packages: []string{PackageVertexMessages, PackageVertexMistral}}
	converse  = service{packages: []string{PackageBedrock}}
)

// quirks is the one table of what differs by provider or model. Every row that
// matches is applied, in order, so a later row can make an exception to an earlier one.
var quirks = []row{
	// Gemini checks the thought signatures of calls, also of those that another model made.
	{at: services{googleAI}, set: func(q *Quirks) { q.SignedCalls = true }},
	// Gemini reads no GIF. Ids of calls and media in their results came with its version 3.
	{at: services{gemini, googleAI}, set: func(q *Quirks) { q.NoGIFs = true }},
	{models: words{"gemini-1", "gemini-2"}, set: func(q *Quirks) { q.PlainResults = true }},
	// Vertex AI passes a request on to Anthropic's or Mistral's server as it is.
	{at: services{vertexRaw}, set: func(q *Quirks) { q.RawPredict = true }},

	// Azure reads a bearer token as one of Entra ID.
	{at: services{azureOpenAI}, set: func(q *Quirks) { q.KeyHeader = "Api-Key" }},
	// These take their tokens in one way, whatever the protocol.
	{at: services{mantle, vercel}, set: func(q *Quirks) { q.KeyHeader = "Authorization" }},

	// On Bedrock, Claude has had a cache since 3.5 Haiku and 3.7 Sonnet.
	{at: services{converse}, models: words{"claude"}, set: func(q *Quirks) { q.CachePoints = true }},
	{
		at:     services{converse},
		models: words{"claude-instant", "claude-v", "claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "claude-3-5-sonnet"},
		set:    func(q *Quirks) { q.CachePoints = false },
	},
	{at: services{converse}, models: words{"claude", "nova"}, set: func(q *Quirks) { q.RichResults = true }},
	{at: services{converse}, models: words{"llama", "mistral"}, set: func(q *Quirks) { q.ToolBlocksAlone = true }},
	{at: services{converse}, models: words{"nova-2"}, set: func(q *Quirks) { q.UnboundedHighEffort = true }},
	// Each maker there has its own field for the effort of reasoning.
	{at: services{converse}, set: func(q *Quirks) { q.EffortField = "reasoningConfig.maxReasoningEffort" }},
	{at: services{converse}, models: words{"openai", "xai"}, set: func(q *Quirks) { q.EffortField = "reasoning.effort" }},
	{at: services{converse}, models: words{"gpt-oss"}, set: func(q *Quirks) { q.EffortField = "reasoning_effort" }},
	{at: services{converse}, models: words{"claude"}, set: func(q *Quirks) { q.EffortField = "" }},
}
