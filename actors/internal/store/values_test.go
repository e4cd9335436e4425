package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestValuesAreBounded(t *testing.T) {
	journal := journalInMemory(t)
	v := New(journal).Values("", "p")
	if _, err := v.Get("k"); err != nil {
		t.Fatal(err)
	}
	v.size = maxValuesBytes - 10
	for _, step := range []struct {
		key, value string
		want       error
	}{
		{"", "1", session.ErrInvalid},
		{strings.Repeat("k", maxKeyBytes+1), "1", session.ErrInvalid},
		{"k", "{", session.ErrInvalid},
		{"k", fmt.Sprintf("%q", strings.Repeat("x", maxValueBytes-1)), session.ErrInvalid},
		{"a", "123456789", nil},
		{"b", "1", session.ErrLimit},
		{"a", "1234567", nil},
		{"b", "1", nil},
	} {
		if err := v.Set(step.key, []byte(step.value)); !errors.Is(err, step.want) {
			t.Errorf("%.20q = %.20s: got %v, want %v", step.key, step.value, err, step.want)
		}
	}
}

func TestErasingAUsersValuesLeavesTheOthers(t *testing.T) {
	s := New(journalInMemory(t))
	kept := map[string][]byte{"": []byte("1"), "ad": []byte("1"), "ada": nil, "ada~2": []byte("1")}
	for user := range kept {
		if err := s.Values(user, "p").Set("key", []byte("1")); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(s.EraseValues("ada"), s.EraseValues("ada")); err != nil {
		t.Fatal(err)
	}
	if err := s.EraseValues(""); !errors.Is(err, session.ErrInvalid) {
		t.Errorf("erasing the built-in admin: %v", err)
	}
	for user, want := range kept {
		wantValue(t, s.Values(user, "p"), "key", want)
	}
}
