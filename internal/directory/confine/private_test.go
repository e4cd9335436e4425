package confine

import "testing"

func TestErasingAUserRemovesOnlyTheHomesOfTheirPrograms(t *testing.T) {
	w, _ := newTeam(t, "", "true")
	homes := map[string]string{}
	for _, owner := range []string{"", "alice", "not-alice", "alice~2"} {
		r := w.For(owner)
		group := r.directoryGroup(w.at("a"))
		if err := r.makePrivate(group, w.at("a")); err != nil {
			t.Fatal(err)
		}
		homes[owner] = r.home(group)
	}
	w.EraseUser("alice")
	for owner, home := range homes {
		if exists(home) == (owner == "alice") {
			t.Errorf("the home of %q exists: %v", owner, exists(home))
		}
	}
}
