package permission

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs its arguments as a command.
type wrapper struct {
	valued string // its options that take a value
	skip   int    // how many operands come before the command
}

var wrappers = map[string]wrapper{
	"builtin": {},
	"busybox": {},
	"chroot":  {valued: "--userspec --groups", skip: 1},
	"command": {},
	"doas":    {valued: "-u -C"},
	"env":     {valued: "-u -C -P -a --unset --chdir --argv0"},
	"exec":    {valued: "-a"},
	"flock":   {valued: "-w -E --timeout --conflict-exit-code", skip: 1},
	"ionice":  {valued: "-c -n --class --classdata"},
	"nice":    {valued: "-n --adjustment"},
	"nohup":   {},
	"setsid":  {},
	"stdbuf":  {valued: "-i -o -e --input --output --error"},
	"sudo":    {valued: "-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --host --prompt"},
	"taskset": {skip: 1},
	"time":    {valued: "-f -o --format --output"},
	"timeout": {valued: "-k -s --kill-after --signal", skip: 1},
	"xargs":   {valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"},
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
	rest := operands(args, w.valued)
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
		c.Opaque, c.Dynamic = opaque, true
	}
}

func (c *collector) find(args []word, depth int) {
	for i := 0; i < len(args); i++ {
		switch args[i].text {
		case "-exec", "-execdir", "-ok", "-okdir":
			i++
			start := i
			for i < len(args) && args[i].text != ";" && (args[i].text != "+" || args[i-1].text != "{}") {
				i++
			}
			if start < i && args[start].text == "{}" {
				c.Dynamic = true
			}
			c.command(args[start:i], word{}, depth)
		}
	}
}

// operands returns args without their leading options, of which those listed
// in valued take a value.
func operands(args []word, valued string) []word {
	takesValue := strings.Fields(valued)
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
		return strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") && strings.ContainsAny(w.text, letters)
	})
}

func isAssignment(s string) bool {
	name, _, ok := strings.Cut(s, "=")
	return ok && name != "" && !strings.ContainsAny(name, "/$`")
}
