package model

import "github.com/troupe/troupe/internal/model/schema"

// Quirks is how an endpoint differs from the plain form of its protocol. The zero value has none.
type Quirks struct {
	// SessionHeader carries the session's id.
	SessionHeader string
	// FixedSampling says that the model refuses temperature and the like.
	FixedSampling bool
	// ThinkingFixesSampling says that it does so at least while it is asked to think.
	ThinkingFixesSampling bool
	// NoReasoning says that a model which the catalogue lacks has no reasoning to ask for.
	NoReasoning bool
	// ShortCallIDs says that a call's id must be nine letters and digits.
	ShortCallIDs bool
	// StartsInThinking says that the chat template ends the prompt with <think>, so
	// that a reply which the server has not parsed has only the closing tag.
	StartsInThinking bool

	// The next few are about Claude's thinking.

	// NeedsBudget says that the model is too old for adaptive thinking.
	NeedsBudget bool
	// ThinksByDefault says that it thinks without being asked.
	ThinksByDefault bool
	// HidesThinking says that it streams nothing of its thinking unless it is asked for a summary.
	HidesThinking bool
	// BindsThinking says that it refuses its earlier thinking once anything before that has changed.
	BindsThinking bool
	// ThinksSilently says that it hides its thinking, and that its settings let it think.
	// It follows from those settings, so no row sets it.
	ThinksSilently bool

	// The next few are for chat completions.

	// Breakpoints says that only what a request marks with cache_control is cached. Converse has
	// cache points in its place.
	Breakpoints bool
	// CacheKey says that prompt_cache_key is taken.
	CacheKey bool
	// ReasoningField is the field that reasoning is sent back in, whichever it came in.
	ReasoningField string
	// NeedsReasoning says that every assistant message must have that field, even if it is empty.
	NeedsReasoning bool
	// NoDetailIndex says that reasoning_details must come back without their index.
	NoDetailIndex bool
	// StrictOrder says that the user and the assistant must take turns, and that the user
	// may not follow a tool.
	StrictOrder bool
	// MistralChunks says that reasoning and PDFs are taken only as Mistral's chunks of content.
	MistralChunks bool
	// NoStreamOptions says that stream_options is refused.
	NoStreamOptions bool

	// Schema is what the tools' schemas are repaired to.
	Schema schema.Dialect
	// MaxTools is how many tools a request may have. Zero means that no limit is known.
	MaxTools int
	// MaxMedia bounds a request's images and PDFs. A field that is zero has its default.
	MaxMedia MediaLoad

	// SignedCalls says that a step's first tool call is refused unless it carries a signature.
	SignedCalls bool
	// Server is set for a local server, whose context must be asked for.
	Server *LocalServer
	// PrefersResponses says that a server which stands in for OpenAI is first sent Responses.
	PrefersResponses bool
	// KeyHeader carries the API key in place of the protocol's own header.
	KeyHeader string
	// RawPredict says that Vertex AI serves the model's own protocol at a path that names the model.
	RawPredict bool
	// PlainResults says that a result in Gemini's protocol can have neither media nor an id of ours.
	PlainResults bool
	// BudgetOnly says that a Gemini model takes a budget for thinking, and no level.
	BudgetOnly bool
	// NoGIFs turns images of that type into notes.
	NoGIFs bool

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

// The services that rows name.
var (
	ollama   = service{ids: words{"ollama"}, hosts: words{"11434/"}}
	lmStudio = service{ids: words{"lmstudio", "lm-studio", "lm_studio"}, hosts: words{"1234/"}}
	llamaCpp = service{ids: words{"llamacpp", "llama.cpp", "llama-cpp", "llama_cpp", "llama-server"}, hosts: words{"8080/"}}
	vLLM     = service{ids: words{"vllm", "sglang"}, hosts: words{"8000/"}}

	alibaba     = service{ids: words{"alibaba", "dashscope"}, hosts: words{"dashscope", "maas.aliyuncs.com"}}
	cerebras    = service{packages: []string{"cerebras"}, ids: words{"cerebras"}, hosts: words{"cerebras"}}
	cloudflare  = service{ids: words{"cloudflare"}, hosts: words{"cloudflare.com"}}
	deepInfra   = service{packages: []string{"deepinfra"}, ids: words{"deepinfra"}, hosts: words{"deepinfra"}}
	deepSeek    = service{packages: []string{"deepseek"}, ids: words{"deepseek"}, hosts: words{"deepseek.com"}}
	fireworks   = service{ids: words{"fireworks"}, hosts: words{"fireworks.ai"}}
	groq        = service{packages: []string{"groq"}, ids: words{"groq"}, hosts: words{"groq"}}
	mistralAI   = service{packages: []string{PackageMistral, PackageVertexMistral}, ids: words{"mistral"}, hosts: words{"mistral.ai"}}
	moonshot    = service{packages: []string{"moonshot"}, ids: words{"moonshot", "kimi"}, hosts: words{"moonshot", "api.kimi."}}
	openAI      = service{hosts: words{"api.openai.com"}}
	openCode    = service{ids: words{"opencode"}, hosts: words{"opencode.ai"}}
	openRouter  = service{packages: []string{PackageOpenRouter}, ids: words{"openrouter"}, hosts: words{"openrouter"}}
	venice      = service{ids: words{"venice"}, hosts: words{"venice.ai"}}
	xAI         = service{packages: []string{"xai"}, ids: words{"xai"}, hosts: words{"api.x.ai"}}
	googleAI    = service{hosts: words{"generativelanguage.googleapis.com"}}
	azureOpenAI = service{packages: []string{PackageAzure, PackageAzureChat, PackageAzureResponses}}
	mantle      = service{packages: []string{PackageMantle + "/messages"}}
	vercel      = service{
		packages: []string{PackageVercel, PackageVercel + "/chat", PackageVercel + "/messages", PackageVercel + "/responses"},
		ids:      words{"vercel"},
		hosts:    words{"ai-gateway.vercel.sh"},
	}
	gemini     = service{packages: []string{PackageGoogle, PackageVertex}}
	vertexChat = service{packages: []string{PackageVertexChat}}
	vertexRaw  = service{packages: []string{PackageVertexMessages, PackageVertexMistral}}
	converse   = service{packages: []string{PackageBedrock}}
)

var mistralModels = words{
	"mistral", "ministral", "magistral", "devstral", "codestral", "pixtral", "mixtral", "voxtral", "leanstral",
}

// quirks is the one table of what differs by provider or model. Every row that
// matches is applied, in order, so a later row can make an exception to an earlier one.
var quirks = []row{
	// A local server is known by the provider's id or by its usual port. Ollama's cloud is none.
	{at: services{llamaCpp, vLLM}, set: func(q *Quirks) { q.Server = listingServer }},
	{at: services{lmStudio}, set: func(q *Quirks) { q.Server = lmStudioServer }},
	{at: services{ollama}, set: func(q *Quirks) { q.Server = ollamaServer }},
	{at: services{{hosts: words{"ollama.com"}}}, set: func(q *Quirks) { q.Server = nil }},

	// Chat completions refuses tools for OpenAI's current models. Its open ones run on any server.
	{
		at:     services{{packages: []string{PackageOpenAI}}},
		models: words{"gpt-", "chatgpt", "chat-latest", "codex", "o1", "o3", "o4"},
		set:    func(q *Quirks) { q.PrefersResponses = true },
	},
	{models: words{"gpt-oss"}, set: func(q *Quirks) { q.PrefersResponses = false }},

	// These route a session's requests to the machine that has its cache. OpenCode refuses a request without the id.
	{at: services{openRouter}, set: func(q *Quirks) { q.SessionHeader = "X-Session-Id" }},
	{at: services{cloudflare, fireworks, vercel}, set: func(q *Quirks) { q.SessionHeader = "X-Session-Affinity" }},
	{at: services{xAI}, set: func(q *Quirks) { q.SessionHeader = "X-Grok-Conv-Id" }},
	{at: services{openCode}, set: func(q *Quirks) { q.SessionHeader = "X-Opencode-Session" }},
	// Strict servers refuse a field that they do not know, so the cache key goes only to these.
	{
		at:  services{cerebras, deepInfra, fireworks, mistralAI, moonshot, openAI, openRouter, venice},
		set: func(q *Quirks) { q.CacheKey = true },
	},
	{at: services{azureOpenAI}, models: words{"gpt", "o1", "o3", "o4"}, set: func(q *Quirks) { q.CacheKey = true }},
	// Claude, through any gateway, and Alibaba's Qwen cache only what is marked. Gemini caches
	// unasked, and would write a whole new cache at each step's last mark, which costs more.
	{models: words{"claude", "anthropic/"}, set: func(q *Quirks) { q.Breakpoints = true }},
	{at: services{alibaba, openRouter, vercel}, models: words{"qwen"}, set: func(q *Quirks) { q.Breakpoints = true }},

	// DeepSeek and Kimi refuse an assistant message without reasoning_content while they think.
	{models: words{"deepseek", "kimi"}, set: func(q *Quirks) { q.NeedsReasoning = true }},
	{at: services{deepSeek, moonshot}, set: func(q *Quirks) { q.NeedsReasoning, q.ReasoningField = true, ReasoningContent }},
	// These hosts have a field of their own for every model, and some refuse any other.
	{
		at:  services{cerebras, groq, openRouter, vercel},
		set: func(q *Quirks) { q.NeedsReasoning, q.ReasoningField = false, "reasoning" },
	},
	// Kimi refuses the index that it streams. OpenRouter's details are its own.
	{models: words{"kimi"}, set: func(q *Quirks) { q.NoDetailIndex = true }},
	{at: services{moonshot}, set: func(q *Quirks) { q.NoDetailIndex = true }},
	{at: services{openRouter}, set: func(q *Quirks) { q.NoDetailIndex = false }},

	// These models' templates open the block of thinking. Those of the second row do so only while
	// thinking is on, and vLLM and SGLang leave the block in the text unless they are given a parser.
	{
		models: words{"deepseek-r1", "qwq", "minimax-m2", "a3b-thinking", "a22b-thinking", "thinking-2507"},
		set:    func(q *Quirks) { q.StartsInThinking = true },
	},
	{
		at:     services{vLLM},
		models: words{"qwen3.5", "qwen3.6", "glm-4.7", "glm-5", "deepseek-v4", "nemotron"},
		set:    func(q *Quirks) { q.StartsInThinking = true },
	},

	// Mistral's tokenizer checks ids and the order of roles, wherever it runs.
	{models: mistralModels, set: func(q *Quirks) { q.ShortCallIDs, q.StrictOrder = true, true }},
	{at: services{mistralAI}, set: func(q *Quirks) { q.ShortCallIDs, q.StrictOrder = true, true }},
	// Its API refuses every field that it does not define.
	{at: services{mistralAI}, set: func(q *Quirks) { q.MistralChunks, q.NoStreamOptions = true, true }},
	{at: services{azureOpenAI}, models: mistralModels, set: func(q *Quirks) { q.NoStreamOptions = true }},

	// OpenAI's reasoning models, Kimi since K2.5 and Claude since 4.7 set their own sampling.
	{models: words{"o1", "o3", "o4", "gpt-5", "gpt-6"}, set: func(q *Quirks) { q.FixedSampling = true }},
	{models: words{"gpt-5-chat"}, set: func(q *Quirks) { q.FixedSampling = false }},
	{
		at:     services{moonshot},
		models: words{"k2.5", "k2.6", "k2.7", "k3", "kimi-for-coding"},
		set:    func(q *Quirks) { q.FixedSampling = true },
	},
	{when: claudeSince407, set: func(q *Quirks) { q.FixedSampling = true }},
	// Their siblings that take a temperature do so only while they do not think.
	{models: words{"claude", "gpt-5", "gpt-6"}, set: func(q *Quirks) { q.ThinkingFixesSampling = true }},

	// Each generation of Claude is asked to think in its own way. GPT had no reasoning before 5.
	{when: claudeBefore406, set: func(q *Quirks) { q.NeedsBudget = true }},
	{when: claudeSince407, set: func(q *Quirks) { q.HidesThinking = true }},
	{when: claudeSince500, set: func(q *Quirks) { q.ThinksByDefault = true }},
	{when: claudeSince501, set: func(q *Quirks) { q.BindsThinking = true }},
	{models: words{"gpt-3", "gpt-4"}, set: func(q *Quirks) { q.NoReasoning = true }},

	// Gemini checks the thought signatures of calls, also of those that another model made.
	{at: services{googleAI}, set: func(q *Quirks) { q.SignedCalls = true }},
	{at: services{vertexChat}, models: words{"gemini"}, set: func(q *Quirks) { q.SignedCalls = true }},
	// Gemini reads no GIF. Ids of calls and media in their results came with its version 3.
	{at: services{gemini, googleAI}, set: func(q *Quirks) { q.NoGIFs = true }},
	{models: words{"gemini-1", "gemini-2"}, set: func(q *Quirks) { q.PlainResults = true }},
	// So did levels of thinking. These older and smaller models think only if they are asked to.
	{models: words{"gemini-2"}, set: func(q *Quirks) { q.BudgetOnly = true }},
	{at: services{gemini}, models: words{"gemini"}, set: func(q *Quirks) { q.ThinksByDefault = true }},
	{
		at:     services{gemini},
		models: words{"gemini-1", "gemini-2.0", "gemini-2.5-flash-lite", "gemini-flash-lite", "image"},
		set:    func(q *Quirks) { q.ThinksByDefault = false },
	},
	// Vertex AI passes a request on to Anthropic's or Mistral's server as it is, but refuses a cache key.
	{at: services{vertexRaw}, set: func(q *Quirks) { q.RawPredict, q.CacheKey = true, false }},

	// Azure reads a bearer token as one of Entra ID.
	{at: services{azureOpenAI}, set: func(q *Quirks) { q.KeyHeader = "Api-Key" }},
	// These take their tokens in one way, whatever the protocol.
	{at: services{mantle, vercel}, set: func(q *Quirks) { q.KeyHeader = "Authorization" }},

	// On Bedrock, Claude has had a cache since 3.5 Haiku and 3.7 Sonnet. Models without one refuse the marks.
	{
		at:     services{converse},
		models: words{"claude-instant", "claude-v", "claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "claude-3-5-sonnet"},
		set:    func(q *Quirks) { q.Breakpoints = false },
	},
	// What Converse takes in a message is up to the model behind it.
	{at: services{converse}, models: words{"claude", "nova"}, set: func(q *Quirks) { q.RichResults = true }},
	{at: services{converse}, models: words{"llama", "mistral"}, set: func(q *Quirks) { q.ToolBlocksAlone = true }},
	{at: services{converse}, models: words{"nova-2"}, set: func(q *Quirks) { q.UnboundedHighEffort = true }},
	// Each maker there has its own field for the effort of reasoning.
	{at: services{converse}, set: func(q *Quirks) { q.EffortField = "reasoningConfig.maxReasoningEffort" }},
	{at: services{converse}, models: words{"openai", "xai"}, set: func(q *Quirks) { q.EffortField = "reasoning.effort" }},
	{at: services{converse}, models: words{"gpt-oss"}, set: func(q *Quirks) { q.EffortField = "reasoning_effort" }},
	{at: services{converse}, models: words{"claude"}, set: func(q *Quirks) { q.EffortField = "" }},

	// These take fewer images and PDFs, or a smaller request, than Anthropic.
	{at: services{azureOpenAI}, set: func(q *Quirks) { q.MaxMedia.Files = 50 }},
	{at: services{converse}, set: func(q *Quirks) { q.MaxMedia = MediaLoad{Files: 20, PDFs: 5, Bytes: 18 << 20} }},
	{at: services{mistralAI}, set: func(q *Quirks) { q.MaxMedia.Files = 8 }},
	{at: services{groq}, set: func(q *Quirks) { q.MaxMedia.Files = 5 }},
	{models: words{"gemini"}, set: func(q *Quirks) { q.MaxMedia.Bytes = 18 << 20 }},

	// A limit on tools that is missing here is learned from the provider's first refusal.
	{at: services{openAI, azureOpenAI, groq, deepSeek}, set: func(q *Quirks) { q.MaxTools = 128 }},
	{at: services{{ids: words{"openai"}}}, models: words{"gpt-", "o1", "o3", "o4"}, set: func(q *Quirks) { q.MaxTools = 128 }},
	{at: services{xAI}, set: func(q *Quirks) { q.MaxTools = 200 }},
	{models: words{"gemini"}, set: func(q *Quirks) { q.MaxTools = 512 }},

	// Behind another protocol than its own, Gemini gets a subset of OpenAPI's schemas.
	{
		models: words{"gemini"},
		set: func(q *Quirks) {
			q.Schema = schema.Dialect{NoRefs: true, NoTuples: true, NoFormats: true, PlainUnions: true}
		},
	},
	// In its own, it refuses only a loop of references through required properties.
	{at: services{gemini}, set: func(q *Quirks) { q.Schema = schema.Dialect{NoRefs: true} }},
	// Moonshot refuses tuples, and any type beside an anyOf or a $ref.
	{at: services{moonshot}, set: moonshotSchemas},
	{models: words{"kimi"}, set: moonshotSchemas},
	// Claude refuses a parameter with a name such as "$top", whoever serves it.
	{models: words{"claude"}, set: func(q *Quirks) { q.Schema.PlainNames = true }},
	{at: services{{packages: []string{PackageAnthropic}}}, set: func(q *Quirks) { q.Schema.PlainNames = true }},
	// Nova takes only type, properties and required at the top.
	{at: services{converse}, models: words{"nova"}, set: func(q *Quirks) { q.Schema = schema.Dialect{NoRefs: true, BareRoot: true} }},
	// Cerebras decodes by a grammar, which has no patterns, formats or counts of items.
	{at: services{cerebras}, set: func(q *Quirks) { q.Schema = schema.Dialect{NoPatterns: true, NoFormats: true, NoCounts: true} }},
}

func moonshotSchemas(q *Quirks) {
	q.Schema = schema.Dialect{NoRefs: true, NoTuples: true, PlainUnions: true}
}
