package tool

import "testing"

func TestSkill(t *testing.T) {
	f := newFixture(t, nil)
	skill := Skill(func(_ *Env, id string) (name, path, content string, ok bool) {
		return "PDFs", "/skills/pdf/SKILL.md", "Run x.", id == "pdf"
	})
	f.returns(skill, input{"id": "pdf"}, "# Skill: PDFs\n\nPaths in this skill are relative to \"/skills/pdf\".\n\nRun x.")
	f.fails(skill, input{"id": "other"}, `There is no skill "other"`)
	plan, err := f.plan(skill, input{"id": "pdf"})
	f.must(err)
	if a := plan.Access[0]; a.Action != "skill" || a.Resources[0] != "pdf" {
		t.Errorf("got access %+v", a)
	}
}
