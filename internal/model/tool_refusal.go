package model

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// toolIndex matches the place of a tool in a request, as OpenAI, Anthropic, Gemini and Bedrock write it.
var toolIndex = anyOf(
	`(?i)(?:tools[\[.]0\]?\.function_?declarations|\btools|\bfunctions)(?:\[|\.|/|', )(\d+)(\.member)?`)

// schemaPath matches the first parameter in the path of a fault, which is all that some providers give.
var schemaPath = anyOf(`(?:At path '|Found at \$\.)properties\.([^.'\s]+)`)

// nameTool adds to a provider's refusal of a tool which one it is, since few providers say.
func nameTool(err error, tools []Tool) error {
	refusal := invalidRequest(err)
	if refusal == nil || MaxTools(err) > 0 {
		return err
	}
	if names := refusedTools(refusal.Message+" "+refusal.Body, tools); len(names) > 0 {
		const format = "The provider refuses the tool %s, which a permission rule can deny so that it is not sent: %s"
		refusal.Message = fmt.Sprintf(format, strings.Join(names, " or "), refusal.Message)
	}
	return err
}

// refusedTools returns the names of the tools that a refusal may be about.
func refusedTools(text string, tools []Tool) (names []string) {
	if match := toolIndex().FindStringSubmatch(text); match != nil {
		i, err := strconv.Atoi(match[1])
		if match[2] != "" {
			i-- // AWS counts the members of a list from 1.
		}
		if err != nil || i < 0 || i >= len(tools) {
			return nil
		}
		return []string{tools[i].Name}
	}
	match := schemaPath().FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	const maxNames = 5
	for _, t := range tools {
		if len(names) < maxNames && gjson.GetBytes(t.Parameters, "properties."+gjson.Escape(match[1])).Exists() {
			names = append(names, t.Name)
		}
	}
	return names
}
