package preview

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// maxSize bounds the proposed specs together, since the API server sends them to every node.
const maxSize = 1 << 20

// SpecOf returns the spec of a Preview for applying, or deleting, the DevicePolicies and HostSetups among some objects.
// The Preview asks the nodes that those objects select, before or after the change.
func SpecOf(f *fleet.Fleet, objects []runtime.Object, deleting bool) (*v1alpha1.PreviewSpec, error) {
	b := builder{deleting: deleting}
	policies := f.Policies.List()
	for _, object := range objects {
		switch object := object.(type) {
		case *v1alpha1.DevicePolicy:
			propose(&b, &b.DevicePolicies, object.Name, object.Spec, object)
			restrictsNamespaces := !deleting && len(object.Spec.Namespaces) > 0
			for _, p := range policies {
				// Also ask the nodes where another policy serves the resource: a list of namespaces concerns the holders there too.
				hasSameResource := p.Spec.Resource(p.Name) == object.Spec.Resource(object.Name)
				isCurrentVersion := p.Name == object.Name
				if isCurrentVersion || (restrictsNamespaces && hasSameResource) {
					b.askNodesOf(p)
				}
			}
		case *v1alpha1.HostSetup:
			propose(&b, &b.HostSetups, object.Name, object.Spec, object)
			if current := f.Setups.Get(object.Name); current != nil {
				b.askNodesOf(current)
			}
		}
	}
	if n := max(len(b.DevicePolicies), len(b.HostSetups)); n > v1alpha1.MaxProposals {
		return nil, fmt.Errorf("the files have %d DevicePolicies or HostSetups, and the limit for each kind is %d", n, v1alpha1.MaxProposals)
	} else if b.size > maxSize {
		return nil, fmt.Errorf("the DevicePolicies and HostSetups have %d bytes, and the limit is %d", b.size, maxSize)
	}
	return &b.PreviewSpec, nil
}

// builder puts a spec together. size counts the bytes of its proposals.
type builder struct {
	v1alpha1.PreviewSpec
	deleting bool
	size     int
}

// selecting is a DevicePolicy or a HostSetup.
type selecting interface {
	NodeSelector() (labels.Selector, error)
}

// propose adds an object to a list. As with kubectl apply, it replaces an earlier one of the same name.
// A proposal with no spec stands for a deletion.
func propose[Spec any](b *builder, list *[]v1alpha1.Proposal, name string, spec Spec, object selecting) {
	proposal := v1alpha1.Proposal{Name: name}
	if !b.deleting {
		data, _ := json.Marshal(spec) // Plain data cannot fail.
		proposal.Spec = &runtime.RawExtension{Raw: data}
		b.size += len(data)
		b.askNodesOf(object)
	}
	*list = append(slices.DeleteFunc(*list, func(p v1alpha1.Proposal) bool { return p.Name == name }), proposal)
}

// askNodesOf adds the nodes that an object selects. An invalid selector adds all nodes, since any of them may have an earlier version.
func (b *builder) askNodesOf(object selecting) {
	selector, err := object.NodeSelector()
	if err != nil {
		selector = labels.Everything()
	}
	if text := selector.String(); !slices.Contains(b.NodeSelectors, text) {
		b.NodeSelectors = append(b.NodeSelectors, text)
	}
}
