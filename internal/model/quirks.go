package model

import "github.com/troupe/troupe/internal/model/schema"

// Quirks is how an endpoint differs from the plain form of its protocol. The zero value has none.
// Package providers holds the table that says who has which.
type Quirks struct {
	// SessionHeader carries the session's id.
	SessionHeader string
	// KeyHeader carries the API key in place of the protocol's own header.
	KeyHeader string
	// RawPredict says that Vertex AI serves the model's own protocol at a path that names the model.
	RawPredict bool
	// PrefersResponses says that a server which stands in for OpenAI is first sent Responses.
	PrefersResponses bool
	// Server is set for a local server, whose context must be asked for.
	Server *LocalServer

	// FixedSampling says that the model refuses temperature and the like.
	FixedSampling bool
	// ThinkingFixesSampling says that it does so at least while it is asked to think.
	ThinkingFixesSampling bool
	// Breakpoints says that only what a request marks is cached. It is for chat completions and
	// Converse, since Messages always has the marks.
	Breakpoints bool

	// Schema is what the tools' schemas are repaired to.
	Schema schema.Dialect
	// MaxTools is how many tools a request may have. Zero means that no limit is known.
	MaxTools int
	// NoLeadingDigits says that a tool's name may begin with neither a digit nor a dash.
	NoLeadingDigits bool
	// ShortCallIDs says that a call's id must be nine letters and digits.
	ShortCallIDs bool
	// MaxMedia bounds a request's images and PDFs. A field that is zero has its default.
	MaxMedia MediaLoad
	// NoGIFs turns images of that type into notes.
	NoGIFs bool

	// The next few are about thinking.

	// NoReasoning says that a model which the catalogue lacks has no reasoning to ask for.
	NoReasoning bool
	// StartsInThinking says that the chat template ends the prompt with <think>, so
	// that a reply which the server has not parsed has only the closing tag.
	StartsInThinking bool
	// NeedsBudget says that the model is a Claude too old for adaptive thinking.
	NeedsBudget bool
	// ThinksByDefault says that the model thinks without being asked.
	ThinksByDefault bool
	// HidesThinking says that it streams nothing of its thinking unless it is asked for a summary.
	HidesThinking bool
	// ThinksSilently says that it hides its thinking, and that its settings let it think.
	// It follows from those settings, so the table does not set it.
	ThinksSilently bool
	// BindsThinking says that it refuses its earlier thinking once anything before that has changed.
	BindsThinking bool
	// TakesBetas says that the service lets a request turn on Anthropic's beta features.
	TakesBetas bool

	// The next few are for chat completions.

	// CacheKey says that prompt_cache_key is taken.
	CacheKey bool
	// ReasoningObject says that the effort and the budget are members of the field "reasoning".
	ReasoningObject bool
	// ReasoningField is the field that reasoning is sent back in, whichever it came in.
	ReasoningField string
	// NeedsReasoning says that every assistant message must have that field, even if it is empty.
	NeedsReasoning bool
	// NoDetailIndex says that reasoning_details must come back without their index.
	NoDetailIndex bool
	// SignedCalls says that a step's first tool call is refused unless it carries a signature.
	SignedCalls bool
	// StrictOrder says that the user and the assistant must take turns, and that the user
	// may not follow a tool.
	StrictOrder bool
	// MistralChunks says that reasoning and PDFs are taken only as Mistral's chunks of content.
	MistralChunks bool
	// NoStreamOptions says that stream_options is refused.
	NoStreamOptions bool

	// The next few are for Gemini's protocol.

	// PlainResults says that a tool's result can have neither media nor an id of ours.
	PlainResults bool
	// BudgetOnly says that the model takes a budget for thinking, and no level.
	BudgetOnly bool

	// The next few are for Converse, which passes on the rules of each model.

	// RichResults says that a tool's result can have a status, images and documents.
	RichResults bool
	// ToolBlocksAlone says that text cannot share a message with calls or results.
	ToolBlocksAlone bool
	// UnboundedHighEffort says that a high effort of reasoning rules out generation settings.
	UnboundedHighEffort bool
	// EffortField is the path of the field for the effort of reasoning, unless it is Anthropic's.
	EffortField string
}
