package model

import (
	"fmt"
	"strings"
	"testing"
)

func refusalOf(message string) error {
	return providerError(400, 0, fmt.Sprintf(`{"error":{"message":%q}}`, message))
}

func TestARefusedToolIsNamed(t *testing.T) {
	tools := []Tool{{Name: "first"}, {Name: "second", Parameters: []byte(`{"properties":{"email":{}}}`)}}
	for message, named := range map[string]bool{
		"tools.1.custom.input_schema: JSON schema is invalid":                           true,
		"Invalid 'tools[1].function.description': string too long":                      true,
		"* GenerateContentRequest.tools[0].function_declarations[1].name: Invalid name": true,
		"The value at toolConfig.tools.1.toolSpec.inputSchema.json.type must be object": true,
		"Value at 'toolConfig.tools.2.member.toolSpec.name' failed to satisfy":          true,
		"Invalid JSON schema: not supported. Found at $.properties.email.pattern.":      true,
		"tools.2.custom.name: out of range":                                             false,
		"messages.1.content.0: unexpected":                                              false,
	} {
		got := nameTool(refusalOf(message), tools).Error()
		if strings.HasPrefix(got, "The provider refuses the tool second,") != named || !named && got != message {
			t.Errorf("%s", got)
		}
	}
}

func TestTheLimitOnToolsIsRead(t *testing.T) {
	for message, want := range map[string]int{
		"Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length 325 instead.": 128,
		"'tools' : maximum number of items is 128":                                          128,
		"tools[0].function_declarations: At most 512 function declarations can be set":      512,
		"Maximum tools limit reached. 230 tools have been provided but the maximum is 200.": 200,
		"The number of tools (209) exceeds the maximum of 128.":                             128,
		"Too many tools: 209. The limit is 128.":                                            128,
		"number of tools exceeds 128":                                                       128,
		"Invalid 'messages': array too long. Expected an array with maximum length 2048":    0,
	} {
		if got := MaxTools(refusalOf(message)); got != want {
			t.Errorf("%s: got %d", message, got)
		}
	}
}

func TestOnePromptIsRepairedForEachProvider(t *testing.T) {
	p := &Prompt{Tools: []Tool{{Name: "t", Parameters: []byte(`{"properties":{"$a":{"prefixItems":[{}]}}}`)}}}
	for name, want := range map[string]string{
		"gpt-5":    `"$a":{"items":{},"prefixItems":[{}],"type":"array"}`,
		"kimi-k3":  `"$a":{"items":{},"type":"array"}`,
		"claude-5": `"properties":{}`,
	} {
		encoded, err := p.encode(&Endpoint{Quirks: QuirksOf("openrouter", "openrouter", "", name)}, chatSystem, appendChatTool)
		if err != nil || !strings.Contains(string(encoded.tools), want) {
			t.Errorf("%s: %v, %s", name, err, encoded.tools)
		}
	}
}
