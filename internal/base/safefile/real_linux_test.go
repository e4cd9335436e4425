package safefile

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNoLinkIsFollowedWithOrWithoutOpenat2(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for _, err := range []error{
		os.Mkdir(dir+"/d", 0o755), os.WriteFile(dir+"/d/f", nil, 0o644), os.Symlink("d", dir+"/l"), os.Symlink("f", dir+"/d/g"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, open := range map[string]func(string, int) (int, error){"openat2": openRealFD, "walk": walk} {
		for path, want := range map[string]bool{"/": true, dir + "/d/f": true, dir + "/l/f": false, dir + "/d/g": false} {
			fd, err := open(path, unix.O_RDONLY|unix.O_NOFOLLOW)
			if err == nil {
				unix.Close(fd)
			}
			if (err == nil) != want {
				t.Errorf("%s of %s: %v", name, path, err)
			}
		}
	}
}
