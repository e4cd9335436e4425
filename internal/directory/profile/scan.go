package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// The limits on one scan's folders of Markdown files.
const (
	maxEntries = 20_000 // files and folders looked at
	maxLevels  = 6
	maxFiles   = 1024 // files read
	maxBytes   = 16 << 20
)

var (
	// Later names win.
	documentNames = []string{"opencode.json", "opencode.jsonc", "troupe.json", "troupe.jsonc"}
	folderNames   = []string{".opencode", ".troupe"}
	// sharedFolders belong to other programs, and give only skills.
	sharedFolders = []string{".claude", ".agents"}
)

// A scan gathers the files of the host or of a workspace, lowest precedence first.
type scan struct {
	layers        []*config.Layer
	documents     []*config.Layer // those of the layers that are config files
	skills        []Skill
	plugins       []config.Plugin
	pluginSources []string
	warnings      []string
	// problems describe files that could not be read and may hold rules. They break the profile.
	problems        []string
	brokenDocument  bool // a config file could not be read
	restrictionSets []restrictionSet

	cfg   *config.Config
	guard *readGuard // nil for what is trusted
	// sandboxes is set only for the host's own files.
	sandboxes Sandboxes
	// reach, if set, refuses the folders that a member may not see.
	reach func(path string) error
	// noReferences forbids a file to refer to another file, or to a variable.
	noReferences bool

	// These count towards maxEntries, maxFiles and maxBytes.
	entries, files int
	bytes          int64
}

// scanHost reads the files that apply to every directory.
func scanHost(cfg *config.Config, sandboxes Sandboxes) *scan {
	cfg = cfg.Within(func(real string) error { return sandboxes.Host().CheckRead(real) })
	own := cfg.Layer()
	s := &scan{cfg: cfg, layers: []*config.Layer{own}, sandboxes: sandboxes}
	if filepath.IsAbs(cfg.Home) {
		s.sharedSkillsIn(cfg.Home)
	}
	if cfg.Dir != "" {
		s.markdown(cfg.Dir)
		s.pluginsIn(cfg.Dir)
	}
	s.inherit()
	for _, dir := range own.Skills {
		if filepath.IsAbs(dir) {
			s.skillsIn(dir)
		}
	}
	return s
}

// scanWorkspace reads a workspace's files, from its root down to loc.Directory. f is nil if it is trusted.
func scanWorkspace(cfg *config.Config, loc workspace.Location, f *readGuard) *scan {
	s := &scan{cfg: cfg, guard: f}
	levels := loc.Levels()
	for _, dir := range levels {
		s.documentsIn(dir)
		if dir != cfg.Home {
			s.sharedSkillsIn(dir)
		}
	}
	for _, dir := range levels {
		for _, name := range folderNames {
			folder := filepath.Join(dir, name)
			if folder != cfg.Dir && s.isFolder(folder, s.fail) {
				s.documentsIn(folder)
				s.markdown(folder)
				s.pluginsIn(folder)
			}
		}
	}
	for _, dir := range cfg.Layer().Skills {
		if !filepath.IsAbs(dir) {
			s.skillsIn(filepath.Join(loc.Directory, dir))
		}
	}
	for _, l := range s.documents {
		for _, dir := range l.Skills {
			s.skillsIn(absoluteIn(loc.Directory, dir))
		}
	}
	return s
}

// absoluteIn returns path, made absolute against dir if it is relative.
func absoluteIn(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func (s *scan) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func (s *scan) fail(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

// A reportFunc reports something that cannot be read. It is [scan.fail] if that
// may hold rules, and otherwise [scan.warn].
type reportFunc func(format string, args ...any)

// add keeps a layer and its warnings.
func (s *scan) add(l *config.Layer) {
	s.layers = append(s.layers, l)
	s.warnings = append(s.warnings, l.Warnings...)
}

// documentPaths lists the config files in dir, other than the host's own.
func (s *scan) documentPaths(dir string) (paths []string) {
	for _, name := range documentNames {
		if path := filepath.Join(dir, name); config.Exists(path) && !config.SameFile(path, s.cfg.Layer().Path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (s *scan) documentsIn(dir string) {
	for _, path := range s.documentPaths(dir) {
		l, err := s.cfg.ReadLayer(path, s.guardFor(path))
		if denial, ok := errors.AsType[*policy.Denial](err); ok && denial.Reason == policy.IsHidden {
			s.warn("%v", err) // It is one of the host's own, whose restrictions hold already.
			continue
		}
		if err != nil {
			s.fail("%v", err)
			s.brokenDocument = true
			continue
		}
		s.add(l)
		s.documents = append(s.documents, l)
	}
}

// markdown reads the agents, commands and skills of a config directory.
func (s *scan) markdown(dir string) {
	s.agentsIn(dir)
	for _, folder := range []string{"command", "commands"} {
		s.eachMarkdown(filepath.Join(dir, folder), anyName, s.warn, func(path, name string) {
			l, err := s.cfg.ReadCommand(path, name, s.guard.forConfig())
			if err != nil {
				// It keeps its name, so that whoever runs it is told why it fails.
				broken := config.Command{Name: name, Problem: err.Error()}
				l = &config.Layer{Path: path, Warnings: []string{broken.Problem}, Commands: []config.Command{broken}}
			}
			s.add(l)
		})
	}
	s.skillsIn(filepath.Join(dir, "skill"))
	s.skillsIn(filepath.Join(dir, "skills"))
}

func (s *scan) agentsIn(dir string) {
	for _, folder := range []string{"agent", "agents", "mode", "modes"} {
		s.eachMarkdown(filepath.Join(dir, folder), anyName, s.fail, func(path, name string) {
			l, err := s.cfg.ReadAgent(path, name, s.guardFor(path))
			if err != nil {
				s.fail("%v", err)
				return
			}
			if strings.HasPrefix(folder, "mode") {
				l.Agents[0].Mode = modePrimary
			}
			s.add(l)
		})
	}
}

// sharedSkillsIn reads the skills in dir that other programs' folders hold.
func (s *scan) sharedSkillsIn(dir string) {
	for _, name := range sharedFolders {
		s.skillsIn(filepath.Join(dir, name, "skills"))
	}
}

// skillsIn reads each SKILL.md under dir, and the Markdown files directly in it.
func (s *scan) skillsIn(dir string) {
	isSkill := func(name string) bool {
		isTopLevel := !strings.Contains(name, "/")
		return filepath.Base(name) == "SKILL" || (isTopLevel && name != "README")
	}
	s.eachMarkdown(dir, isSkill, s.warn, func(path, id string) {
		if filepath.Base(id) == "SKILL" {
			id = filepath.Base(filepath.Dir(path))
		}
		skill, err := s.cfg.ReadSkill(path, id, s.guard.forConfig())
		if err != nil {
			// It keeps its id, so that whoever asks for it is told why it fails.
			s.warn("%v", err)
			s.skills = append(s.skills, Skill{
				ID:          id,
				Name:        id,
				Description: err.Error(),
				Path:        path,
				Err:         err,
				unlisted:    true,
			})
			return
		}
		s.skills = append(s.skills, Skill{
			ID:          id,
			Name:        skill.Name,
			Description: skill.Description,
			Path:        path,
			Content:     skill.Content,
			Manual:      skill.Manual,
			unlisted:    skill.Unlisted,
		})
	})
}
