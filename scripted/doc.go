// Package scripted is a fake model provider for tests. Its replies come from a
// Go function, so a test needs no API key and always gets the same answers.
//
// Start a model, and give its config to the host under test:
//
//	model := scripted.Start(t, scripted.InOrder(
//		scripted.Run(scripted.Use("read", map[string]string{"path": "go.mod"})),
//		scripted.Say("It is a Go module."),
//	))
//	host, err := actors.Open(actors.Options{DataDir: t.TempDir(), Config: model.Config()})
//
// Only the model is fake: the host really runs the tools that a reply calls.
// To choose a reply by what the host has sent, write a [Script].
//
// The server speaks OpenAI's Chat Completions and Responses, Anthropic's
// Messages, also in Vertex AI's form, Gemini's generateContent and Bedrock's
// ConverseStream. Like a real provider it answers 400 to a malformed history,
// so a Script never sees one.
package scripted
