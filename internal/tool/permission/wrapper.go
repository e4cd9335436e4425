package permission

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs its arguments as a command.
type wrapper struct {
	valueOptions string // its options that take a value
	skip         int    // how many operands come before the command
}

var wrappers = map[string]wrapper{
	"builtin": {},
	"busybox": {},
	"chroot":  {valueOptions: "--userspec --groups", skip: 1},
	"command": {},
	"doas":    {valueOptions: "-u -C"},
	"env":     {valueOptions: "-u -C -P -a --unset --chdir --argv0"},
	"exec":    {valueOptions: "-a"},
	"flock":   {valueOptions: "-w -E --timeout --conflict-exit-code", skip: 1},
	"ionice":  {valueOptions: "-c -n --class --classdata"},
	"nice":    {valueOptions: "-n --adjustment"},
	"nohup":   {},
	"setsid":  {},
	"stdbuf":  {valueOptions: "-i -o -e --input --output --error"},
	"sudo":    {valueOptions: "-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --host --prompt"},
	"taskset": {skip: 1},
	"time":    {valueOptions: "-f -o --format --output"},
	"timeout": {valueOptions: "-k -s --kill-after --signal", skip: 1},
	"xargs":   {valueOptions: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"},
}

var standardInput = []string{"/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}

// unwrap records the commands that the program name runs when given args.
func (c *collector) unwrap(name string, args []word, input word, depth int) {
	switch name {
	case "sh", "bash", "dash", "ash", "ksh", "zsh":
		cwd := c.cwd
		c.shell(args, input, depth)
		c.cwd = cwd
	case "source", ".":
		c.shell(args, input, depth)
	case "cd", "pushd":
		c.changeDirectory(args)
	case "popd":
		c.cwd = c.previous
	case "alias":
		c.Dynamic = c.Dynamic || len(args) > 0 // A later name may now mean anything.
	case "eval":
		c.text(operands(args, ""), depth)
	case "watch":
		c.text(operands(args, "-n --interval"), depth)
	case "trap":
		if rest := operands(args, ""); len(rest) > 1 {
			c.text(rest[:1], depth)
		}
	case "find":
		c.find(args, depth)
	default:
		if w, ok := wrappers[name]; ok {
			c.wrapped(name, w, args, input, depth)
		}
	}
}

func (c *collector) wrapped(name string, w wrapper, args []word, input word, depth int) {
	rest := operands(args, w.valueOptions)
	options := args[:len(args)-len(rest)]
	rest = rest[min(w.skip, len(rest)):]
	for len(rest) > 0 && isAssignment(rest[0].text) {
		rest = rest[1:]
	}
	switch {
	case name == "command" && hasFlag(options, "vV"):
		// It only looks the name up.
	case name == "env" && (hasFlag(options, "S") || strings.Contains(join(options), "--split-string")):
		c.Dynamic = true // env splits the text by rules of its own.
		c.text(rest, depth)
	case name == "flock" && len(rest) > 1 && rest[0].text == "-c":
		c.text(rest[1:2], depth)
	default:
		c.command(rest, input, depth)
	}
}

// shell records what a shell runs: the text after -c, or else its input. A
// script file is a program like any other, and is not read.
func (c *collector) shell(args []word, input word, depth int) {
	rest := operands(args, "-o -O --rcfile --init-file")
	options := args[:len(args)-len(rest)]
	switch {
	case hasFlag(options, "c"):
		c.text(rest[:min(1, len(rest))], depth)
	case join(options) == "--version":
		// It runs nothing.
	case len(rest) == 0 || hasFlag(options, "s") || slices.Contains(standardInput, rest[0].text):
		c.text([]word{input}, depth)
	case !rest[0].literal:
		c.Dynamic = true
	}
}

// text records the commands in words, which a shell joins and parses again.
func (c *collector) text(words []word, depth int) {
	opaque := c.Opaque
	c.script(join(words), depth)
	if slices.ContainsFunc(words, func(w word) bool { return !w.literal }) {
		// The shell will parse other text than this, so an error here means nothing.
		c.Opaque = opaque
		c.Dynamic = true
	}
}

func (c *collector) find(args []word, depth int) {
	for i := 0; i < len(args); i++ {
		switch args[i].text {
		case "-exec", "-execdir", "-ok", "-okdir":
			i++
			start := i
			for i < len(args) && !endsExec(args[i-1], args[i]) {
				i++
			}
			if start < i && args[start].text == "{}" {
				c.Dynamic = true
			}
			c.command(args[start:i], word{}, depth)
		}
	}
}

// endsExec reports whether current ends the command of a find -exec.
func endsExec(previous, current word) bool {
	if current.text == "+" {
		return previous.text == "{}"
	}
	return current.text == ";"
}

// operands returns args without their leading options, of which those listed
// in valueOptions take a value.
func operands(args []word, valueOptions string) []word {
	takesValue := strings.Fields(valueOptions)
	for len(args) > 0 {
		option := args[0].text
		switch {
		case option == "--":
			return args[1:]
		case option == "+o" || slices.Contains(takesValue, lastOption(option, takesValue)):
			args = args[min(2, len(args)):]
		case strings.HasPrefix(option, "-") || strings.HasPrefix(option, "+"):
			args = args[1:]
		default:
			return args
		}
	}
	return nil
}

// lastOption returns the option that the next argument would belong to: "-u"
// for the cluster "-Eu", but none for "-uroot", which holds its own value.
func lastOption(option string, takesValue []string) string {
	if len(option) < 3 || option[0] != '-' || option[1] == '-' {
		return option
	}
	for _, letter := range option[1 : len(option)-1] {
		if slices.Contains(takesValue, "-"+string(letter)) {
			return ""
		}
	}
	return "-" + option[len(option)-1:]
}

// hasFlag reports whether a short option holds one of the letters.
func hasFlag(options []word, letters string) bool {
	return slices.ContainsFunc(options, func(w word) bool {
		isShort := strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--")
		return isShort && strings.ContainsAny(w.text, letters)
	})
}

func isAssignment(s string) bool {
	name, _, ok := strings.Cut(s, "=")
	return ok && name != "" && !strings.ContainsAny(name, "/$`")
}
