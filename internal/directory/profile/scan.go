package profile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config"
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
	// problems name what could not be read, and may hold rules.
	problems       []string
	brokenDocument bool
	bounds         []bound

	cfg   *config.Config
	fence *fence // nil for what is trusted
	// sealed lets no file refer to another, or to a variable.
	sealed bool

	entries, files int
	bytes          int64
}

func scanHost(cfg *config.Config) *scan {
	own := cfg.Layer()
	s := &scan{cfg: cfg, layers: []*config.Layer{own}}
	if filepath.IsAbs(cfg.Home) {
		s.shared(cfg.Home)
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

func scanWorkspace(cfg *config.Config, loc workspace.Location, f *fence) *scan {
	s := &scan{cfg: cfg, fence: f}
	levels := loc.Levels()
	for _, dir := range levels {
		s.documentsIn(dir)
		if dir != cfg.Home {
			s.shared(dir)
		}
	}
	for _, dir := range levels {
		for _, name := range folderNames {
			if folder := filepath.Join(dir, name); folder != cfg.Dir && s.isFolder(folder, s.fail) {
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
			s.skillsIn(under(loc.Directory, dir))
		}
	}
	return s
}

func under(dir, path string) string {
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

// A complaint is [scan.fail] where what is left unread may hold rules, and
// otherwise [scan.warn].
type complaint func(format string, args ...any)

// add keeps a layer that may hold rules, or else the reason why it cannot be read.
func (s *scan) add(l *config.Layer, err error) bool {
	if err != nil {
		s.fail("%v", err)
		return false
	}
	s.layers, s.warnings = append(s.layers, l), append(s.warnings, l.Warnings...)
	return true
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
		if l, err := s.cfg.ReadLayer(path, s.fenceFor(path)); s.add(l, err) {
			s.documents = append(s.documents, l)
		} else {
			s.brokenDocument = true
		}
	}
}

// markdown reads the agents, commands and skills of a config directory.
func (s *scan) markdown(dir string) {
	s.agentsIn(dir)
	for _, folder := range []string{"command", "commands"} {
		s.each(filepath.Join(dir, folder), anyName, s.warn, func(path, name string) {
			l, err := s.cfg.ReadCommand(path, name, s.fence.config())
			if err != nil {
				// It keeps its name, so that whoever runs it is told why it fails.
				broken := config.Command{Name: name, Problem: err.Error()}
				l = &config.Layer{Path: path, Warnings: []string{broken.Problem}, Commands: []config.Command{broken}}
			}
			s.add(l, nil)
		})
	}
	s.skillsIn(filepath.Join(dir, "skill"))
	s.skillsIn(filepath.Join(dir, "skills"))
}

func (s *scan) agentsIn(dir string) {
	for _, folder := range []string{"agent", "agents", "mode", "modes"} {
		s.each(filepath.Join(dir, folder), anyName, s.fail, func(path, name string) {
			l, err := s.cfg.ReadAgent(path, name, s.fenceFor(path))
			if s.add(l, err) && strings.HasPrefix(folder, "mode") {
				l.Agents[0].Mode = modePrimary
			}
		})
	}
}

func (s *scan) shared(dir string) {
	for _, name := range sharedFolders {
		s.skillsIn(filepath.Join(dir, name, "skills"))
	}
}

// skillsIn reads each SKILL.md under dir, and the Markdown files directly in it.
func (s *scan) skillsIn(dir string) {
	isSkill := func(name string) bool {
		return filepath.Base(name) == "SKILL" || !strings.Contains(name, "/") && name != "README"
	}
	s.each(dir, isSkill, s.warn, func(path, id string) {
		if filepath.Base(id) == "SKILL" {
			id = filepath.Base(filepath.Dir(path))
		}
		skill, err := s.cfg.ReadSkill(path, id, s.fence.config())
		if err != nil {
			// It keeps its id, so that whoever asks for it is told why it fails.
			s.warn("%v", err)
			s.skills = append(s.skills, Skill{ID: id, Name: id, Description: err.Error(), Path: path, Err: err, unlisted: true})
			return
		}
		s.skills = append(s.skills, Skill{
			ID: id, Name: skill.Name, Description: skill.Description, Path: path, Content: skill.Content,
			Manual: skill.Manual, unlisted: skill.Unlisted,
		})
	})
}

func anyName(string) bool { return true }

// each calls read for the wanted Markdown files under root, in order. A file's
// name is its path from root, less the extension.
func (s *scan) each(root string, wanted func(name string) bool, complain complaint, read func(path, name string)) {
	s.walk(root, nil, complain, func(path string, size int64) {
		ext := filepath.Ext(path)
		name := strings.TrimSuffix(path[len(root):], ext)
		if name = strings.TrimPrefix(name, "/"); !strings.EqualFold(ext, ".md") || !wanted(name) {
			return
		}
		if s.files >= maxFiles || s.bytes+size > maxBytes {
			complain("%s: some files cannot be read: the limits are %d files and %d MiB", root, maxFiles, maxBytes>>20)
			return
		}
		s.files, s.bytes = s.files+1, s.bytes+size
		read(path, name)
	})
}

// walk visits the files under dir, through links but never in a circle.
func (s *scan) walk(dir string, above []fs.FileInfo, complain complaint, visit func(path string, size int64)) {
	if !s.isFolder(dir, complain) {
		return
	}
	self, err := os.Stat(dir)
	if err != nil || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, self) }) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		complain("%v", err)
	}
	for _, entry := range entries {
		if s.entries++; s.entries > maxEntries {
			complain("%s: some files cannot be read: the limit is %d files and folders", dir, maxEntries)
			return
		}
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil:
			visit(path, 0) // If it is wanted, reading it gives the cause.
		case !info.IsDir():
			visit(path, info.Size())
		case len(above) < maxLevels:
			s.walk(path, append(above, self), complain, visit)
		default:
			complain("%s: the folder cannot be read: the limit is %d levels", path, maxLevels)
		}
	}
}

// isFolder reports whether dir is a directory that the scan may enter.
func (s *scan) isFolder(dir string, complain complaint) bool {
	info, err := os.Stat(dir)
	if err != nil {
		if _, absent := os.Lstat(dir); absent == nil {
			complain("%v", err) // A link that leads nowhere.
		}
		return false
	}
	if !info.IsDir() {
		return false
	}
	if _, err := s.fence.inside(dir); err != nil {
		complain("%s: %v", dir, err)
		return false
	}
	return true
}
