package hide

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	sshFolder = "/etc/ssh"
	// maxIncludes limits the files that ssh's config is followed into.
	maxIncludes = 64
	// nobody is who owns root's files in an ordinary user's namespace.
	nobody = 65534
)

// adoptSSHConfig covers the files that the machine's ssh_config includes with copies that are
// the user's. ssh, and so "git push", refuses to start if one of them belongs to nobody.
// A failure leaves them as they are, and costs only ssh.
func (l *lower) adoptSSHConfig() {
	files := sshIncludes()
	copies := l.root + sshFolder // Commands do not see what is mounted there.
	if len(files) == 0 || unix.Mount("troupe-sandbox", copies, "tmpfs", 0, "") != nil {
		return
	}
	defer unix.Unmount(copies, unix.MNT_DETACH) //nolint:errcheck // It is our own mount.
	for i, file := range files {
		var st unix.Stat_t
		text, err := os.ReadFile(file)
		if err != nil || unix.Stat(file, &st) != nil || st.Uid != nobody || st.Mode&0o022 != 0 {
			continue // ssh must go on refusing a file that others can write.
		}
		own := copies + "/" + strconv.Itoa(i)
		if os.WriteFile(own, text, 0o444) == nil {
			_ = bind(own, file, sealed)
		}
	}
}

// sshIncludes returns the files that the machine's ssh_config includes, at any depth.
func sshIncludes() []string {
	files := []string{sshFolder + "/ssh_config"}
	for i := 0; i < len(files) && i < maxIncludes; i++ {
		text, _ := os.ReadFile(files[i]) // What cannot be read includes nothing.
		for line := range strings.Lines(string(text)) {
			words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) })
			if len(words) == 0 || !strings.EqualFold(words[0], "Include") {
				continue
			}
			for _, pattern := range words[1:] {
				if !filepath.IsAbs(pattern) {
					pattern = filepath.Join(sshFolder, pattern)
				}
				found, _ := filepath.Glob(pattern) // A bad pattern matches nothing.
				files = append(files, found...)
			}
		}
	}
	return files[1:min(len(files), maxIncludes)]
}
