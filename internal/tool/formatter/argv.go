package formatter

import (
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// placeholder stands for the file in a command.
const placeholder = "$FILE"

var (
	// plainText means the same in any script, quoted or not.
	plainText = regexp.MustCompile(`^[\pL\pM\pN_./:=@+,-]*$`)
	// scriptFlag comes before a shell's script.
	scriptFlag = regexp.MustCompile(`^-\w*c$`)

	errUnsafeName = errors.New("its command has $FILE inside a script, which could take this file's name for code")
)

// commandFor puts file into e's command. An absolute path is never taken for an option.
func (e Entry) commandFor(file string) Command {
	c := Command{Name: e.Name}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		c.Env = append(c.Env, name+"="+e.Env[name])
	}
	c.Env = append(c.Env, "FILE="+file)
	for i, arg := range e.Command {
		switch {
		case !strings.Contains(arg, placeholder):
		case plainText.MatchString(file):
			arg = strings.ReplaceAll(arg, placeholder, file)
		case i > 0 && scriptFlag.MatchString(e.Command[i-1]) && slices.ContainsFunc(e.Command[:i], isShell):
			arg = quoteVariable(arg)
		case plainText.MatchString(strings.ReplaceAll(arg, placeholder, "")):
			arg = strings.ReplaceAll(arg, placeholder, file)
		default:
			c.Err = errUnsafeName
		}
		c.Argv = append(c.Argv, arg)
	}
	return c
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, filepath.Base(program))
}

// quoteVariable makes each placeholder in a shell's script expand to the variable FILE as one
// word, however it was quoted. The name itself never enters the script.
func quoteVariable(script string) string {
	expansions := map[byte]string{0: `"${FILE}"`, '"': `${FILE}`, '\'': `'"${FILE}"'`}
	var quoted strings.Builder
	var quote byte
	for script != "" {
		if rest, ok := strings.CutPrefix(script, placeholder); ok {
			quoted.WriteString(expansions[quote])
			script = rest
			continue
		}
		length := 1
		switch c := script[0]; {
		case c == '\\' && quote != '\'':
			length = min(2, len(script))
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		}
		quoted.WriteString(script[:length])
		script = script[length:]
	}
	return quoted.String()
}
