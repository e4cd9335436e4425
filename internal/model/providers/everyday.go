package providers

import (
	"regexp"
	"slices"
	"strings"
)

// Fit says how well a model suits a user who has named none. More is better.
type Fit int

// The degrees of fit.
const (
	Unfit    Fit = iota // restricted, unfinished, costly or made for another job
	Small               // a cut-down model
	Plain               // nothing in its name speaks against it
	Everyday            // of the line that its maker means for daily work
)

const (
	sonnetLine = `claude-sonnet-[\d.-]+`
	gptLine    = `gpt-\d[\d.]*(-sol|-terra)?`
	geminiLine = `gemini-\d[\d.]*-flash`
)

// A line is a pattern for the whole id of a provider's everyday models. It allows nothing but a
// new version number, so a special edition never matches, whatever it will be called.
type line struct{ provider, pattern string }

// lines are in the order in which their providers are preferred.
var lines = []line{
	{"anthropic", sonnetLine},
	{"openai", gptLine},
	{"google", geminiLine},
	{"openrouter", `anthropic/` + sonnetLine},
	{"vercel", `anthropic/` + sonnetLine},
	{"opencode", sonnetLine},
	{"mistral", `mistral-medium-latest`},
	{"xai", `grok-\d[\d.]*`},
	{"moonshotai", `kimi-k\d[\d.]*`},
	{"zai", `glm-\d[\d.]*`},
	{"deepseek", `deepseek-(chat|flash)`},
	{"azure", gptLine},
	{"google-vertex", geminiLine},
	// Only the global profile can be called from every region.
	{"amazon-bedrock", `global\.anthropic\.` + sonnetLine + `(v\d+(:\d+)?)?`},
}

// These words in a model's id decide its fit if it is of no line.
var (
	unfitWords = strings.Fields(`preview exp experimental alpha beta labs free contributor pro max ultra opus
		fast highspeed turbo cyber daybreak research search audio realtime live tts image vision vl ocr
		robotics computer guard safeguard moderation embed embedding`)
	smallWords = strings.Fields(`mini nano micro tiny lite small air flash flashx haiku luna instant spark 8b 20b`)
)

// Preference ranks a provider for the default model. Lower is better.
func Preference(provider string) int {
	if i := slices.IndexFunc(lines, func(l line) bool { return l.provider == provider }); i >= 0 {
		return i
	}
	if strings.Contains(provider, "-cn") {
		return len(lines) + 1 // A maker's service for China reads the same variable as its global one.
	}
	return len(lines)
}

// FitOf returns a function that judges the ids of a provider's models.
func FitOf(provider string) func(id string) Fit {
	var everyday *regexp.Regexp
	if i := Preference(provider); i < len(lines) {
		everyday = regexp.MustCompile(`^` + lines[i].pattern + `$`)
	}
	return func(id string) Fit {
		parts := strings.FieldsFunc(strings.ToLower(id), func(r rune) bool { return !isWordRune(r) })
		has := func(words []string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(words, part) })
		}
		switch {
		case everyday != nil && everyday.MatchString(id):
			return Everyday
		case has(unfitWords):
			return Unfit
		case has(smallWords):
			return Small
		}
		return Plain
	}
}
