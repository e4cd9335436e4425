package httpapi

import (
	"fmt"
	"testing"
	"time"
)

func TestBackgroundWorkEndsWithTheRightsThatItHas(t *testing.T) {
	r := newRig(t, "")
	top := r.newFolders("git init -q own; mkdir -p own/sub")
	checkout, sub := top+"/own", top+"/own/sub"
	start := func(user *rig, dir string) {
		const body = `{"location":{"directory":%q},"permissions":[{"action":"shell","resource":"*","effect":"allow"}]}`
		user.turn(user.create(fmt.Sprintf(body, dir)), "background")
	}
	jobs := func(dir string) int { return len(get[[]object](r, "/api/shell"+locationQuery(dir))) }
	endsOne := func(user, change string) {
		t.Helper()
		before := jobs(sub)
		r.call(200, "PATCH /api/troupe/user/"+user, change)
		for deadline := time.Now().Add(hang); jobs(sub) != before-1; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("after %s, %d of %d jobs run on", change, jobs(sub), before)
			}
		}
	}
	ada, bob, eve := r.member("ada", checkout), r.member("bob", checkout), r.member("eve", checkout)
	r.call(200, "PATCH /api/troupe/user/ada", `{"role":"admin"}`)
	for _, user := range []*rig{ada, bob, eve} {
		start(user, sub)
	}
	equal(r, "jobs", jobs(sub), 3)
	endsOne("ada", `{"role":"member"}`)
	endsOne("bob", fmt.Sprintf(`{"directories":[%q]}`, sub)) // His job can write the whole checkout.
	equal(r, "eve's jobs", len(get[[]object](eve, "/api/shell"+locationQuery(sub))), 1)
}
