package providers

import (
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/schema"
)

var mistralModels = words{
	"mistral", "ministral", "magistral", "devstral", "codestral", "pixtral", "mixtral", "voxtral", "leanstral",
}

// quirks is the one table of what differs by provider or model. Every row that
// matches is applied, in order, so a later row can make an exception to an earlier one.
var quirks = []row{
	// A local server is known by the provider's id or by its usual port. Ollama's cloud is none.
	{at: services{llamaCpp, vLLM}, set: func(q *model.Quirks) { q.Server = model.ListingServer }},
	{at: services{lmStudio}, set: func(q *model.Quirks) { q.Server = model.LMStudio }},
	{at: services{ollama}, set: func(q *model.Quirks) { q.Server = model.Ollama }},
	{at: services{{hosts: words{"ollama.com"}}}, set: func(q *model.Quirks) { q.Server = nil }},

	// Chat completions refuses tools for OpenAI's current models. Its open ones run on any server.
	{
		at:     services{{packages: []string{PackageOpenAI}}},
		models: words{"gpt-", "chatgpt", "chat-latest", "codex", "o1", "o3", "o4"},
		set:    func(q *model.Quirks) { q.PrefersResponses = true },
	},
	{models: words{"gpt-oss"}, set: func(q *model.Quirks) { q.PrefersResponses = false }},

	// These route a session's requests to the machine that has its cache. OpenCode refuses a request without the id.
	{at: services{openRouter}, set: func(q *model.Quirks) { q.SessionHeader = "X-Session-Id" }},
	{at: services{cloudflare, fireworks, vercel}, set: func(q *model.Quirks) { q.SessionHeader = "X-Session-Affinity" }},
	{at: services{xAI}, set: func(q *model.Quirks) { q.SessionHeader = "X-Grok-Conv-Id" }},
	{at: services{openCode}, set: func(q *model.Quirks) { q.SessionHeader = "X-Opencode-Session" }},
	// Strict servers refuse a field that they do not know, so the cache key goes only to these.
	{
		at:  services{cerebras, deepInfra, fireworks, mistralAI, moonshot, openAI, openRouter, venice},
		set: func(q *model.Quirks) { q.CacheKey = true },
	},
	{at: services{azureOpenAI}, models: words{"gpt", "o1", "o3", "o4"}, set: func(q *model.Quirks) { q.CacheKey = true }},
	// Claude, through any gateway, and Alibaba's Qwen cache only what is marked. Gemini caches
	// unasked, and would write a whole new cache at each step's last mark, which costs more.
	{models: words{"claude", "anthropic/"}, set: func(q *model.Quirks) { q.Breakpoints = true }},
	{at: services{alibaba, openRouter, vercel}, models: words{"qwen"}, set: func(q *model.Quirks) { q.Breakpoints = true }},

	// DeepSeek and Kimi refuse an assistant message without reasoning_content while they think.
	{models: words{"deepseek", "kimi"}, set: func(q *model.Quirks) { q.NeedsReasoning = true }},
	{at: services{deepSeek, moonshot}, set: func(q *model.Quirks) { q.NeedsReasoning, q.ReasoningField = true, model.ReasoningContent }},
	// These hosts have a field of their own for every model, and some refuse any other.
	{
		at:  services{cerebras, groq, openRouter, vercel},
		set: func(q *model.Quirks) { q.NeedsReasoning, q.ReasoningField = false, "reasoning" },
	},
	// Kimi refuses the index that it streams. OpenRouter's details are its own.
	{models: words{"kimi"}, set: func(q *model.Quirks) { q.NoDetailIndex = true }},
	{at: services{moonshot}, set: func(q *model.Quirks) { q.NoDetailIndex = true }},
	{at: services{openRouter}, set: func(q *model.Quirks) { q.NoDetailIndex = false }},

	// These models' templates open the block of thinking. Those of the second row do so only while
	// thinking is on, and vLLM and SGLang leave the block in the text unless they are given a parser.
	{
		models: words{"deepseek-r1", "qwq", "minimax-m2", "a3b-thinking", "a22b-thinking", "thinking-2507"},
		set:    func(q *model.Quirks) { q.StartsInThinking = true },
	},
	{
		at:     services{vLLM},
		models: words{"qwen3.5", "qwen3.6", "glm-4.7", "glm-5", "deepseek-v4", "nemotron"},
		set:    func(q *model.Quirks) { q.StartsInThinking = true },
	},

	// Mistral's tokenizer checks ids and the order of roles, wherever it runs.
	{models: mistralModels, set: func(q *model.Quirks) { q.ShortCallIDs, q.StrictOrder = true, true }},
	{at: services{mistralAI}, set: func(q *model.Quirks) { q.ShortCallIDs, q.StrictOrder = true, true }},
	// Its API refuses every field that it does not define.
	{at: services{mistralAI}, set: func(q *model.Quirks) { q.MistralChunks, q.NoStreamOptions = true, true }},
	{at: services{azureOpenAI}, models: mistralModels, set: func(q *model.Quirks) { q.NoStreamOptions = true }},

	// OpenAI's reasoning models, Kimi since K2.5 and Claude since 4.7 set their own sampling.
	{models: words{"o1", "o3", "o4", "gpt-5", "gpt-6"}, set: func(q *model.Quirks) { q.FixedSampling = true }},
	{models: words{"gpt-5-chat"}, set: func(q *model.Quirks) { q.FixedSampling = false }},
	{
		at:     services{moonshot},
		models: words{"k2.5", "k2.6", "k2.7", "k3", "kimi-for-coding"},
		set:    func(q *model.Quirks) { q.FixedSampling = true },
	},
	{when: claudeSince407, set: func(q *model.Quirks) { q.FixedSampling = true }},
	// Their siblings that take a temperature do so only while they do not think.
	{models: words{"claude", "gpt-5", "gpt-6"}, set: func(q *model.Quirks) { q.ThinkingFixesSampling = true }},

	// Each generation of Claude is asked to think in its own way. GPT had no reasoning before 5.
	{when: claudeBefore406, set: func(q *model.Quirks) { q.NeedsBudget = true }},
	{when: claudeSince407, set: func(q *model.Quirks) { q.HidesThinking = true }},
	{when: claudeSince500, set: func(q *model.Quirks) { q.ThinksByDefault = true }},
	{when: claudeSince501, set: func(q *model.Quirks) { q.BindsThinking = true }},
	{models: words{"gpt-3", "gpt-4"}, set: func(q *model.Quirks) { q.NoReasoning = true }},
	// These packages have ways of their own to ask for thinking.
	{at: services{{packages: []string{PackageAnthropic, PackageBedrock}}}, set: func(q *model.Quirks) { q.TakesBetas = true }},
	{at: services{{packages: []string{PackageOpenRouter}}}, set: func(q *model.Quirks) { q.ReasoningObject = true }},

	// Gemini checks the thought signatures of calls, also of those that another model made.
	{at: services{googleAI}, set: func(q *model.Quirks) { q.SignedCalls = true }},
	{at: services{vertexChat}, models: words{"gemini"}, set: func(q *model.Quirks) { q.SignedCalls = true }},
	// Gemini reads no GIF. Ids of calls and media in their results came with its version 3.
	{at: services{gemini, googleAI}, set: func(q *model.Quirks) { q.NoGIFs = true }},
	{models: words{"gemini-1", "gemini-2"}, set: func(q *model.Quirks) { q.PlainResults = true }},
	// So did levels of thinking. These older and smaller models think only if they are asked to.
	{models: words{"gemini-2"}, set: func(q *model.Quirks) { q.BudgetOnly = true }},
	{at: services{gemini}, models: words{"gemini"}, set: func(q *model.Quirks) { q.ThinksByDefault = true }},
	{
		at:     services{gemini},
		models: words{"gemini-1", "gemini-2.0", "gemini-2.5-flash-lite", "gemini-flash-lite", "image"},
		set:    func(q *model.Quirks) { q.ThinksByDefault = false },
	},
	// Vertex AI passes a request on to Anthropic's or Mistral's server as it is, but refuses a cache key.
	{at: services{vertexRaw}, set: func(q *model.Quirks) { q.RawPredict, q.CacheKey = true, false }},

	// Azure reads a bearer token as one of Entra ID.
	{at: services{azureOpenAI}, set: func(q *model.Quirks) { q.KeyHeader = "Api-Key" }},
	// These take their tokens in one way, whatever the protocol.
	{at: services{mantle, vercel}, set: func(q *model.Quirks) { q.KeyHeader = "Authorization" }},

	// On Bedrock, Claude has had a cache since 3.5 Haiku and 3.7 Sonnet. Models without one refuse the marks.
	{
		at:     services{converse},
		models: words{"claude-instant", "claude-v", "claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "claude-3-5-sonnet"},
		set:    func(q *model.Quirks) { q.Breakpoints = false },
	},
	// What Converse takes in a message is up to the model behind it.
	{at: services{converse}, models: words{"claude", "nova"}, set: func(q *model.Quirks) { q.RichResults = true }},
	{at: services{converse}, models: words{"llama", "mistral"}, set: func(q *model.Quirks) { q.ToolBlocksAlone = true }},
	{at: services{converse}, models: words{"nova-2"}, set: func(q *model.Quirks) { q.UnboundedHighEffort = true }},
	// Each maker there has its own field for the effort of reasoning.
	{at: services{converse}, set: func(q *model.Quirks) { q.EffortField = "reasoningConfig.maxReasoningEffort" }},
	{at: services{converse}, models: words{"openai", "xai"}, set: func(q *model.Quirks) { q.EffortField = "reasoning.effort" }},
	{at: services{converse}, models: words{"gpt-oss"}, set: func(q *model.Quirks) { q.EffortField = "reasoning_effort" }},
	{at: services{converse}, models: words{"claude"}, set: func(q *model.Quirks) { q.EffortField = "" }},

	// These take fewer images and PDFs, or a smaller request, than Anthropic.
	{at: services{azureOpenAI}, set: func(q *model.Quirks) { q.MaxMedia.Files = 50 }},
	{at: services{converse}, set: func(q *model.Quirks) { q.MaxMedia = model.MediaLoad{Files: 20, PDFs: 5, Bytes: 18 << 20} }},
	{at: services{mistralAI}, set: func(q *model.Quirks) { q.MaxMedia.Files = 8 }},
	{at: services{groq}, set: func(q *model.Quirks) { q.MaxMedia.Files = 5 }},
	{models: words{"gemini"}, set: func(q *model.Quirks) { q.MaxMedia.Bytes = 18 << 20 }},

	// A limit on tools that is missing here is learned from the provider's first refusal.
	{at: services{openAI, azureOpenAI, groq, deepSeek}, set: func(q *model.Quirks) { q.MaxTools = 128 }},
	{at: services{{ids: words{"openai"}}}, models: words{"gpt-", "o1", "o3", "o4"}, set: func(q *model.Quirks) { q.MaxTools = 128 }},
	{at: services{xAI}, set: func(q *model.Quirks) { q.MaxTools = 200 }},
	{models: words{"gemini"}, set: func(q *model.Quirks) { q.MaxTools = 512 }},

	// Gateways pass a tool's name on to Gemini as it is.
	{models: words{"gemini"}, set: func(q *model.Quirks) { q.NoLeadingDigits = true }},
	// Behind another protocol than its own, Gemini gets a subset of OpenAPI's schemas.
	{
		models: words{"gemini"},
		set: func(q *model.Quirks) {
			q.Schema = schema.Dialect{NoRefs: true, NoTuples: true, NoFormats: true, PlainUnions: true}
		},
	},
	// In its own, it refuses only a loop of references through required properties.
	{at: services{gemini}, set: func(q *model.Quirks) { q.Schema = schema.Dialect{NoRefs: true} }},
	// Moonshot refuses tuples, and any type beside an anyOf or a $ref.
	{at: services{moonshot}, set: moonshotSchemas},
	{models: words{"kimi"}, set: moonshotSchemas},
	// Claude refuses a parameter with a name such as "$top", whoever serves it.
	{models: words{"claude"}, set: func(q *model.Quirks) { q.Schema.PlainNames = true }},
	{at: services{{packages: []string{PackageAnthropic}}}, set: func(q *model.Quirks) { q.Schema.PlainNames = true }},
	// Nova takes only type, properties and required at the top.
	{at: services{converse}, models: words{"nova"}, set: func(q *model.Quirks) { q.Schema = schema.Dialect{NoRefs: true, BareRoot: true} }},
	// Cerebras decodes by a grammar, which has no patterns, formats or counts of items.
	{at: services{cerebras}, set: func(q *model.Quirks) { q.Schema = schema.Dialect{NoPatterns: true, NoFormats: true, NoCounts: true} }},
}

func moonshotSchemas(q *model.Quirks) {
	q.Schema = schema.Dialect{NoRefs: true, NoTuples: true, PlainUnions: true}
}
