package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/deployment"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// checkSchema reports what an API server would refuse under the object's CRD, except in fields that already have a more
// specific finding.
func (c *checker) checkSchema(ctx context.Context, o *object) {
	byKind, err := definitions()
	c.report.Fail(err) // This does nothing for a nil error.
	crd := byKind[o.document.Text("kind")]
	if crd == nil || o.asJSON == nil {
		return
	}
	faults := crd.check(ctx, o.asJSON)
	// Of faults on overlapping paths, only the first is reported. Sort in reverse, so that spec.devices[0] beats the vaguer spec.devices.
	slices.SortStableFunc(faults, func(a, b *field.Error) int {
		return cmp.Or(cmp.Compare(b.Field, a.Field), cmp.Compare(a.Detail, b.Detail))
	})
	wholeObject := (*field.Path)(nil).String() // The library's name for the empty path.
	for _, fault := range faults {
		path := strings.TrimPrefix(fault.Field, wholeObject)
		if !o.overlapsRefusedField(path) { // c.add counts the path as refused from then on.
			c.add(o, Error, path, "%s", reasonOf(fault))
		}
	}
}

// A definition checks objects against one of the chart's CRDs, with the API server's own code.
type definition struct {
	structure *schema.Structural
	schema    validation.SchemaValidator
	// rules compiles the CEL rules on first use. It returns nil if there are none.
	rules func() *cel.Validator
	// ignoresStatus is true if status is a subresource, which applying an object does not write.
	ignoresStatus bool
}

// definitions returns the chart's CRDs, by kind.
var definitions = sync.OnceValues(func() (map[string]*definition, error) {
	byKind := map[string]*definition{}
	err := fs.WalkDir(deployment.CRDs, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := deployment.CRDs.ReadFile(path)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		stored := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })
		byKind[crd.Spec.Names.Kind], err = newDefinition(&crd.Spec.Versions[stored])
		return err
	})
	return byKind, err
})

func newDefinition(version *apiextensionsv1.CustomResourceDefinitionVersion) (*definition, error) {
	var props apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil)
	if err != nil {
		return nil, err
	}
	structure, err := schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	validator, _, err := validation.NewSchemaValidator(&props)
	const isResourceRoot = true // The schema is that of a whole object.
	return &definition{
		structure: structure, schema: validator,
		rules:         sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structure, isResourceRoot, celconfig.PerCallLimit) }),
		ignoresStatus: version.Subresources != nil && version.Subresources.Status != nil,
	}, err
}

// check returns what an API server would refuse in a new object. It first prunes and defaults the object in place, as the server does.
func (d *definition) check(ctx context.Context, object map[string]any) field.ErrorList {
	if d.ignoresStatus {
		delete(object, "status")
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object, d.structure)
	defaulting.Default(object, d.structure)
	// Each nil below is the empty path, except the second in Validate: that is the old object, which a new object lacks.
	faults := validation.ValidateCustomResource(nil, object, d.schema)
	faults = append(faults, listtype.ValidateListSetsAndMaps(nil, d.structure, object)...)
	if len(faults) == 0 { // The CEL rules assume that the object has the schema's types and sizes.
		faults, _ = d.rules().Validate(ctx, nil, d.structure, object, nil, celconfig.RuntimeCELCostBudget)
	}
	return faults
}

// asJSON returns a document in the form that an API server receives, or nil if it cannot be converted to JSON.
func asJSON(document *yamlfile.Document) (object map[string]any) {
	var data json.RawMessage
	if document.Decode(&data) != nil || kubejson.Unmarshal(data, &object) != nil {
		return nil
	}
	return object
}

// overlapsRefusedField reports whether a field, a part of it or a field that contains it has been refused already.
// The empty path is the whole object.
func (o *object) overlapsRefusedField(path string) bool {
	for _, refused := range o.refusedFields {
		if path == "" || within(path, refused) || within(refused, path) {
			return true
		}
	}
	return false
}

// reasonOf returns an API server's message without the field's name.
func reasonOf(fault *field.Error) string {
	const longest = 512                                                    // The message may quote a value of any size.
	if _, reason, found := strings.Cut(fault.Detail, " in body "); found { // as in "spec.shares in body should be ..."
		return text.Shorten(reason, longest)
	}
	switch fault.Type {
	case field.ErrorTypeRequired:
		return "is required"
	case field.ErrorTypeInvalid:
		return text.Shorten(fault.Detail, longest)
	default:
		return text.Shorten(fault.ErrorBody(), longest)
	}
}

// within reports whether field is outer itself, or lies in outer.
func within(field, outer string) bool {
	rest, found := strings.CutPrefix(field, outer)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
