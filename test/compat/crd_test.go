package compat

import (
	"path/filepath"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// A reviewedRule is a CEL rule on a released field, which a reviewer has found to refuse nothing that the release
// accepted. No program can decide that, so each comes with objects that show it on a real API server.
type reviewedRule struct {
	// path is the field, as TestCRDs prints it, and rule is the exact text that was reviewed.
	path, rule string
	// accepted has an object for each way to satisfy the release's rules there. refused has some that stay invalid.
	accepted, refused []string
}

// reviewedRules has the rules that have changed since the last release.
var reviewedRules = []reviewedRule{}

func TestReviewedRulesOnTheAPIServer(t *testing.T) {
	if len(reviewedRules) == 0 {
		t.Skip("no rule has changed since the last release")
	}
	c := newClient(t, testenv.APIServer(t))
	create := func(manifest string) error {
		return c.Create(t.Context(), decode[*unstructured.Unstructured](t, manifest), client.DryRunAll, client.FieldValidation("Strict"))
	}
	for _, r := range reviewedRules {
		if len(r.accepted) == 0 || len(r.refused) == 0 {
			t.Errorf("%s: %q needs both accepted and refused objects", r.path, r.rule)
		}
		for _, manifest := range r.accepted {
			if err := create(manifest); err != nil {
				t.Errorf("%s: %v", manifest, err)
			}
		}
		for _, manifest := range r.refused {
			if err := create(manifest); !apierrors.IsInvalid(err) {
				t.Errorf("%s: got %v, want it refused as invalid", manifest, err)
			}
		}
	}
}

type crd struct {
	Spec struct {
		Scope    string
		Names    object
		Versions []crdVersion
	}
}

type crdVersion struct {
	Name             string
	Served           bool
	Subresources     object
	SelectableFields []any
	Schema           struct{ OpenAPIV3Schema object }
}

func TestCRDs(t *testing.T) {
	const dir = chartDir + "/files/crds"
	release, working := trees(t)
	for _, file := range release.glob(t, dir+"/*.yaml") {
		old := decode[crd](t, read(t, file)).Spec
		now := decode[crd](t, read(t, working.path(dir, filepath.Base(file)))).Spec
		kind := old.Names["kind"].(string)
		compareJSON(kind+" scope", old.Scope, now.Scope).report(t)
		compareJSON(kind+" names", old.Names, now.Names).report(t)
		for _, was := range old.Versions {
			path := kind + "/" + was.Name
			i := slices.IndexFunc(now.Versions, func(v crdVersion) bool { return v.Name == was.Name && v.Served })
			if i < 0 {
				t.Errorf("%s is not served", path)
				continue
			}
			is := now.Versions[i]
			compareJSON(path+" subresources", was.Subresources, is.Subresources).report(t)
			compareJSON(path+" selectableFields", was.SelectableFields, is.SelectableFields).report(t)
			if was.Schema.OpenAPIV3Schema == nil {
				t.Errorf("%s: the release's schema was not found", path)
			}
			compareSchemas(path, was.Schema.OpenAPIV3Schema, is.Schema.OpenAPIV3Schema, reviewedRules).report(t)
		}
	}
}
