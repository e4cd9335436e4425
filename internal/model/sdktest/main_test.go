//go:build slow

package sdktest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestMain hides the developer's own accounts, which some SDKs prefer to what a test gives them.
func TestMain(m *testing.M) {
	readBySDKs := regexp.MustCompile(`^(ANTHROPIC|AWS|AZURE|GEMINI|GOOGLE|OPENAI)_`)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); readBySDKs.MatchString(name) {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}
