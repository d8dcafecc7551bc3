package template

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestOnlyWhatChangesTheResultChangesTheRecipe(t *testing.T) {
	t.Parallel()
	recipeWith := func(edit func(*spec.Template)) string {
		template := spec.Template{VMID: 9000, Release: "24.04", Disk: 8, K3s: &spec.BakedK3s{Version: "v1.36.4+k3s1"}}
		edit(&template)
		return recipe(template)
	}
	plain := recipeWith(func(t *spec.Template) {
		t.Mirror, t.K3s.Mirror, t.BuildAddress, t.Network = "https://a.test", "https://b.test", "10.0.0.9", "lan"
		t.Copies = map[string]int{"pve2": 9001}
	})
	assert.Equal(t, recipeWith(func(*spec.Template) {}), plain)
	for name, edit := range map[string]func(*spec.Template){
		"release":  func(t *spec.Template) { t.Release = "26.04" },
		"packages": func(t *spec.Template) { t.Packages = []string{"git"} },
		"scripts":  func(t *spec.Template) { t.Scripts = []string{"true"} },
		"rebuild":  func(t *spec.Template) { t.Rebuild++ },
		"K3s":      func(t *spec.Template) { t.K3s.Version = "v1.36.5+k3s1" },
		"images":   func(t *spec.Template) { t.K3s.Images = true },
	} {
		assert.NotEqual(t, plain, recipeWith(edit), name)
	}
}
