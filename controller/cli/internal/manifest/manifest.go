// Package manifest decodes YAML documents into the objects that nodefit reads, whether a person wrote
// them or kubectl saved them.
package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/suggest"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// ErrOtherKind is returned for a document that is another project's object, or is not an object.
var ErrOtherKind = errors.New("not a kind that nodefit reads")

var kinds = map[string]struct {
	version schema.GroupVersion
	empty   runtime.Object
}{
	"DevicePolicy":    {v1alpha1.GroupVersion, &v1alpha1.DevicePolicy{}},
	"HostSetup":       {v1alpha1.GroupVersion, &v1alpha1.HostSetup{}},
	"NodeAgent":       {v1alpha1.GroupVersion, &v1alpha1.NodeAgent{}},
	"NodeDevices":     {v1alpha1.GroupVersion, &v1alpha1.NodeDevices{}},
	"NodeFeature":     {nfd.SchemeGroupVersion, &nfd.NodeFeature{}},
	"NodeFeatureRule": {nfd.SchemeGroupVersion, &nfd.NodeFeatureRule{}},
	"Node":            {corev1.SchemeGroupVersion, &corev1.Node{}},
}

// Decode returns a pointer to the DevicePolicy, HostSetup, NodeAgent, NodeDevices, NodeFeature, NodeFeatureRule or
// Node in a document. It checks field names and types, but not what the values mean.
//
// The error is [ErrOtherKind], or joins a [yamlfile.Error] for each fault. If only some fields are at
// fault, Decode also returns the object with the other fields.
func Decode(document *yamlfile.Document) (runtime.Object, error) {
	apiVersion, name := document.Text("apiVersion"), document.Text("kind")
	group, _, _ := strings.Cut(apiVersion, "/")
	kind, known := kinds[name]
	if !known {
		return nil, unknownKind(document, group, name)
	}
	if want := kind.version.String(); apiVersion != want {
		if isForeign(group) {
			return nil, ErrOtherKind
		}
		return nil, document.Refuse("apiVersion", fmt.Sprintf("must be %s, not %.64q", want, apiVersion))
	}
	object := kind.empty.DeepCopyObject()
	return object, document.Decode(object)
}

// unknownKind returns the error for a kind that Decode does not handle. In nodefit's or Node Feature Discovery's API group, a kind
// that does not exist is probably a typo, and is refused. Every other kind gives [ErrOtherKind], including the three named below, which
// exist but are not read.
func unknownKind(document *yamlfile.Document, group, name string) error {
	switch group {
	case v1alpha1.GroupVersion.Group:
		if name == "Preview" || name == "DeviceAccess" {
			return ErrOtherKind
		}
	case nfd.SchemeGroupVersion.Group:
		if name == "NodeFeatureGroup" {
			return ErrOtherKind
		}
	default:
		return ErrOtherKind
	}
	if name == "" {
		return document.Refuse("kind", "is required")
	}
	hint := suggest.DidYouMean(name, slices.Sorted(maps.Keys(kinds)))
	return document.Refuse("kind", fmt.Sprintf("%s has no kind %.64q%s", group, name, hint))
}

// isForeign reports whether group is another project's API group, and not a misspelling of one that nodefit reads.
func isForeign(group string) bool {
	ours := []string{v1alpha1.GroupVersion.Group, nfd.SchemeGroupVersion.Group}
	return strings.Contains(group, ".") && suggest.DidYouMean(group, ours) == ""
}
