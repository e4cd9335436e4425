package repair

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The tables here hold names as [fold] returns them, except for the real names of the
// built-in tools and their parameters.

// builtinTools lists what other agents call the built-in tools. Only a tool that does the same
// belongs here: not one that refuses to overwrite, or that takes a patch.
var builtinTools = map[string][]string{
	"shell": {
		"bash", "sh", "terminal", "exec", "runshellcommand", "shellcommand", "runcommand", "execcommand",
		"executecommand", "executebash", "runterminalcmd", "runterminalcommand", "runinterminal", "containerexec",
	},
	"read":     {"readfile", "view", "viewfile", "openfile", "cat", "ls", "list", "listdir", "listdirectory"},
	"write":    {"writefile", "writetofile"},
	"edit":     {"editfile", "replace", "strreplace", "searchreplace", "replacestringinfile"},
	"glob":     {"globfilesearch", "findfiles"},
	"grep":     {"rg", "ripgrep", "grepsearch", "searchfilecontent"},
	"webfetch": {"fetch", "fetchurl"},
	"subagent": {"task", "agent"},
	"question": {"askuserquestion", "askquestion", "askuser"},
	"skill":    {"useskill", "loadskill", "activateskill"},
}

// synonyms are names that mean the same parameter in any tool.
var synonyms = [][]string{
	{"path", "filepath", "file", "filename", "absolutepath", "targetfile"},
	{"oldstring", "oldstr", "oldtext"},
	{"newstring", "newstr", "newtext"},
	{"command", "cmd"},
	{"workdir", "cwd", "workingdir", "workingdirectory"},
	{"content", "contents", "filetext", "filecontent"},
	{"url", "uri"},
	{"multiple", "multiselect"},
}

// opposites are the names of a boolean parameter's negation.
var opposites = map[string][]string{"casesensitive": {"i", "ignorecase", "caseinsensitive"}}

var directory = []string{"dir", "directory", "dirpath", "directorypath", "folder", "targetdirectory"}

// builtinParameters lists the names that mean a parameter only in one built-in tool.
var builtinParameters = map[string]map[string][]string{
	"read":  {"path": directory, "offset": {"startline", "linestart"}, "limit": {"maxlines", "numlines"}},
	"write": {"content": {"text"}},
	"edit":  {"oldString": {"old", "search"}, "newString": {"new", "replacement"}, "replaceAll": {"allowmultiple"}},
	"shell": {
		"command": {"script"}, "workdir": directory, "timeout": {"timeoutms"},
		"background": {"runinbackground", "isbackground"},
	},
	"glob": {"pattern": {"glob", "globpattern"}, "path": directory, "limit": {"maxresults"}},
	"grep": {
		"pattern": {"query", "regex"}, "path": directory, "include": {"glob", "includepattern", "filepattern"},
		"literal": {"fixedstrings"}, "limit": {"headlimit", "maxresults"},
	},
	"skill": {"id": {"name", "skill", "skillname", "skillid"}},
	"subagent": {
		"agent": {"subagenttype", "agenttype", "subagent"}, "sessionID": {"taskid"}, "background": {"runinbackground"},
	},
}

// timeoutsInSeconds are other names of the shell's timeout, which is in milliseconds.
var timeoutsInSeconds = []string{"timeouts", "timeoutsec", "timeoutsecs", "timeoutseconds"}

// zeroIsDefault names the parameter of a built-in tool that cannot be 0, which so stands for no value.
var zeroIsDefault = map[string]string{"glob": "limit", "grep": "limit", "webfetch": "timeout"}

// envelopes are keys under which models put the whole input.
var envelopes = []string{"arguments", "args", "input", "toolinput", "parameters", "params", "properties", "kwargs"}

// remarks are keys under which other agents have a model say why it makes a call.
var remarks = []string{"explanation", "justification", "rationale", "reasoning", "thought", "why"}

// singleValued are the parameters whose text is never that of a JSON list.
var singleValued = []string{"path", "filepath", "command", "workdir", "url", "include"}

// shellInvocations begin a command that is sent as a list of arguments, before its script.
var shellInvocations = []string{"bash -lc", "bash -c", "sh -lc", "sh -c", "/bin/bash -lc", "/bin/bash -c", "/bin/sh -c"}

// decorated matches a name with what chat templates put around it, which servers may pass on:
// a namespace, a call's number, or a special token.
var decorated = regexp.MustCompile(
	`(?s)^(?:(?:functions?|tools?|default_api|repo_browser)[.:/]|mcp__)?(.*?)(?::\d+|\(\))?\s*(?:<\|.*)?$`)

// fold drops the differences between snake_case, camelCase and their like.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func areSynonyms(a, b string) bool {
	together := func(names []string) bool { return slices.Contains(names, a) && slices.Contains(names, b) }
	return slices.ContainsFunc(synonyms, together) || slices.Contains(opposites[a], b)
}

// Name returns the one of tools that a model means by name, or else name. A tool's own name
// always wins, so tools must include those that the model may not use.
func Name(name string, tools []string) string {
	if slices.Contains(tools, name) {
		return name
	}
	bare := decorated.FindStringSubmatch(strings.TrimSpace(name))[1]
	if slices.Contains(tools, bare) {
		return bare
	}
	folded := fold(bare)
	var meant []string
	for _, tool := range tools {
		if fold(tool) == folded && folded != "" {
			meant = append(meant, tool)
		}
	}
	if len(meant) == 0 && !couldLackItsServer(bare, tools) {
		for _, tool := range tools {
			if slices.Contains(builtinTools[tool], folded) {
				meant = append(meant, tool)
			}
		}
	}
	if len(meant) != 1 {
		return name
	}
	return meant[0]
}

// couldLackItsServer reports whether a name such as write_file may as well mean an MCP
// server's tool, which could write somewhere else than the built-in one.
func couldLackItsServer(name string, tools []string) bool {
	endsInName := func(tool string) bool { return strings.HasSuffix(tool, "_"+name) }
	return strings.Contains(name, "_") && slices.ContainsFunc(tools, endsInName)
}
