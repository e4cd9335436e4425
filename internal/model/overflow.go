package model

import "net/http"

// These patterns match lower-case text.
var (
	// overflowCodes leave no doubt, whatever the status and the other words are. "Request too
	// large" is also said of one that is over a whole minute's allowance, and no wait cures that.
	overflowCodes = anyOf(
		`context_length_exceeded`, `context_?window_?exceeded`, `exceed_context`, `request[ _]too[ _]large`,
		`max_prompt_tokens_exceeded`, `tokens_limit_reached`,
	)
	overflowWords = anyOf(
		// OpenAI, Azure, Mistral, OpenRouter, vLLM, llama.cpp, LM Studio, Ollama and most others.
		`context[ _-]?(length|size|window|limit|overflow)`, `context (is )?(full|too (long|large))`,
		`(exceeds?|exceeded|larger than|longer than|out of) (the )?(model'?s )?(available |max(imum)? )?context\b`,
		// Anthropic, Bedrock, Z.ai and gateways.
		`\b(prompt|input|conversation|messages?|history)( text| length| tokens?)?( \([^)]*\))?( is| are| was)?`+
			` too (long|large)`,
		`(entity|payload|request body|content) (is )?too (large|big)`, `too many (input |prompt |total text )?(tokens|bytes)`,
		// Gemini, Nova, Copilot, DeepInfra, SGLang and Cohere.
		`\b(prompt|input|messages?|total)[ _](tokens?|length|token count)\b[^.]{0,60}\b(exceed|longer than|more than)`,
		`\b(prompt|input|request)( size| payload size)? exceed(s|ed) (the )?(max|limit|model)`, `input token count`,
		`(token count|total number of tokens|total message size)[^.]{0,20} exceed`, `max bytes to request body`,
		`max(imum)? (allowed )?(number of )?(model|prompt|input|sequence) (length|tokens)`, `max_(model|seq)_len`,
		// Kimi, Groq, Alibaba, Z.ai, OpenCode Go and Text Generation Inference.
		`model token limit`, `token limit exceeded`, `reduce the length of the (messages|prompt|input)`,
		`range of input length`, `tokens in request more than`, `model'?s configured input limit`,
		// vLLM gives the reply what is left of the context, and a proxy may pass on its SDK's words.
		`max_tokens must be at least 1, got -`, `\b413 status code`,
		"`inputs` (tokens \\+|must have less than)",
		`(prompt|输入|上下文) ?(超长|过长)`, `(超过|超出).{0,12}(上下文|最大长度)`,
	)
	// throttleWords mark a limit on tokens over time, which is often worded like an overflow.
	throttleWords = anyOf(
		`rate[ _-]?limit`, `too many requests`, `throttl`, `please wait`, `quota`,
		`(tokens?|requests?) per (sec|min|hour|day)`, `\btp[md]\b`, `(daily|monthly) token`,
	)
	// otherCauseWords mark a failure that only mentions a context or a size, and that no compaction cures.
	otherCauseWords = anyOf(
		`(failed|unable) to load|error loading`, `out of memory|system (memory|resources)`, `service unavailable`,
		`(unknown|unsupported|unrecognized) (parameter|field|request argument)`, `search_context_size`,
		`\b(1m|long)[ -]context( window)? beta`, `\bimage (content|payload|size) `,
	)
	// outputLimitWords mark a limit for the reply that is over the model's, whatever the history holds.
	outputLimitWords = anyOf(
		`max[ _](completion_|output_|new_)?tokens\W{0,2}(=\d+)? (must|cannot|should|can't|may not) (not )?be (less|greater|at most)`,
		`(^|[:.] )\W?max[ _](completion_|output_)?tokens\W?( \(?\d+\)?)? (exceeds|is (greater|larger) than)`,
		`maximum allowed number of output tokens`, `supports at most \d+ completion tokens`,
	)
	// statedContext and statedOutput find the numbers in an error that adds input and output up.
	statedContext = anyOf(`context length (?:is|of) (?:only )?(\d+)`, `\d+ \+ \d+ > (\d+)`, `must be <= (\d+)`)
	statedOutput  = anyOf(
		`(\d+) (?:tokens )?(?:in|for) the (?:completion|output)`, `(\d+) output tokens`, `tokens' is too large: (\d+)`,
		`\d+ \+ (\d+) > \d+`, "(\\d+) `max_new_tokens`",
	)
)

// overflows reports whether a failure with the given lower-case text says that the history is too long.
func overflows(status int, text string) bool {
	switch {
	case asksTooMuchOutput(text), status == http.StatusTooManyRequests && waitIn(text) > 0:
		return false
	case overflowCodes().MatchString(text):
		return true
	case status == http.StatusTooManyRequests, status == http.StatusPaymentRequired, throttleWords().MatchString(text):
		return false
	case status == http.StatusRequestEntityTooLarge:
		return true
	}
	return overflowWords().MatchString(text) && !otherCauseWords().MatchString(text)
}

// asksTooMuchOutput reports whether text blames the limit for the reply: it is over the model's,
// or takes so much of the context that no compaction would make the history fit in the rest.
func asksTooMuchOutput(text string) bool {
	if outputLimitWords().MatchString(text) {
		return true
	}
	context := firstNumber(statedContext(), text)
	return context > 0 && firstNumber(statedOutput(), text) > context/4*3
}

// Overflowed reports whether the model stopped because its context was full.
func (r Reply) Overflowed() bool {
	return r.RawFinish == "model_context_window_exceeded" || r.RawFinish == "model_length"
}
