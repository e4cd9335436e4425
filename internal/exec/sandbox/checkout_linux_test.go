package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
)

func TestACheckoutInAHiddenFolder(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, sandboxtest.All, func(t *testing.T, _ sandboxtest.Machine) {
		for _, level := range []policy.Level{policy.Host, policy.Workspace} {
			s := newSite(t)
			s.write("home/data/workspaces/other/file", secretText)
			s.write("home/data/mirrors/a/config", secretText)
			s.write("home/data/mirrors/a/objects/pack", "objects")
			s.policy.Level = level
			s.policy.Checkout = s.path("home/data/workspaces/own")
			s.policy.Write = []string{s.policy.Checkout}
			s.policy.Read = []string{s.path("home/data/mirrors/a/objects")}
			if level == policy.Workspace {
				s.policy.Links = map[string]string{}
				for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
					if real, err := filepath.EvalSymlinks(path); err == nil {
						s.policy.Read = append(s.policy.Read, real)
						if real != path {
							s.policy.Links[path] = real
						}
					}
				}
			}
			s.dir = s.policy.Checkout
			for _, text := range []string{"first", "anew"} {
				must(t, os.RemoveAll(s.dir))
				s.write("file", text)
				out := s.allows("cp /bin/cat new && ./new $PWD/file ../../mirrors/a/objects/pack")
				if out != text+"objects" {
					t.Errorf("at %s, read %q", level, out)
				}
			}
			for _, script := range []string{
				"cat ../other/file", "cat ../../journal", "cat ../../mirrors/a/config", "touch ../new", "mv $PWD ../moved",
				"echo x >>../../mirrors/a/objects/pack", "touch ../../mirrors/a/objects/new", "chmod 0 ../../mirrors/a/objects/pack",
				"ls .. | grep other",
			} {
				s.refuses(script, "")
			}
		}
	})
}
