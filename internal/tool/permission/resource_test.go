package permission

import (
	"slices"
	"testing"
)

func TestAResourceWithAWildcardIsNotSaved(t *testing.T) {
	for resource, want := range map[string][]string{"prod": {"prod"}, "prod-*": nil, "pro?": nil} {
		access, err := OneResource("deploy", resource)
		if err != nil || !slices.Equal(access.Save, want) {
			t.Errorf("%q: got %q, %v; want %q", resource, access.Save, err, want)
		}
	}
}
