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

// SpecOf returns the spec of a Preview, which asks nodes what would happen if the DevicePolicies and HostSetups among some objects were
// applied, or deleted. It asks the nodes that those objects select, before or after the change. f has the cluster's present objects.
func SpecOf(f *fleet.Fleet, objects []runtime.Object, deleting bool) (*v1alpha1.PreviewSpec, error) {
	b := builder{deleting: deleting}
	policies := f.Policies.List()
	for _, object := range objects {
		switch object := object.(type) {
		case *v1alpha1.DevicePolicy:
			b.spec.DevicePolicies = withProposal(b.spec.DevicePolicies, b.propose(object, object.Spec))
			for _, current := range policies {
				if b.concerns(object, current) {
					b.askNodesOf(current)
				}
			}
		case *v1alpha1.HostSetup:
			b.spec.HostSetups = withProposal(b.spec.HostSetups, b.propose(object, object.Spec))
			if current := f.Setups.Get(object.Name); current != nil {
				b.askNodesOf(current)
			}
		}
	}
	if n := max(len(b.spec.DevicePolicies), len(b.spec.HostSetups)); n > v1alpha1.MaxProposals {
		return nil, fmt.Errorf("the files have %d DevicePolicies or HostSetups, and the limit for each kind is %d", n, v1alpha1.MaxProposals)
	}
	if b.size > maxSize {
		return nil, fmt.Errorf("the DevicePolicies and HostSetups have %d bytes, and the limit is %d", b.size, maxSize)
	}
	return &b.spec, nil
}

// builder puts a Preview's spec together.
type builder struct {
	spec     v1alpha1.PreviewSpec
	deleting bool
	size     int // the bytes of all proposals
}

// selectsNodes is a DevicePolicy or a HostSetup.
type selectsNodes interface {
	GetName() string
	NodeSelector() (labels.Selector, error)
}

// propose returns an object's Proposal: its name and its new spec or, to delete the object, its name alone.
// If the object is to be applied, propose also adds the nodes that it selects to those that the Preview asks.
func (b *builder) propose(object selectsNodes, spec any) v1alpha1.Proposal {
	if b.deleting {
		return v1alpha1.Proposal{Name: object.GetName()}
	}
	data, _ := json.Marshal(spec) // Plain data cannot fail.
	b.size += len(data)
	b.askNodesOf(object)
	return v1alpha1.Proposal{Name: object.GetName(), Spec: &runtime.RawExtension{Raw: data}}
}

// withProposal adds a proposal to a list. As with kubectl apply, it replaces an earlier one of the same name.
func withProposal(list []v1alpha1.Proposal, proposal v1alpha1.Proposal) []v1alpha1.Proposal {
	others := slices.DeleteFunc(list, func(p v1alpha1.Proposal) bool { return p.Name == proposal.Name })
	return append(others, proposal)
}

// concerns reports whether a proposed policy concerns the nodes of a current one, which must then be asked. They must if the proposed one
// replaces the current one. They also must if it restricts the same resource to some namespaces, since such a restriction
// applies to the resource's holders on every node.
func (b *builder) concerns(proposed, current *v1alpha1.DevicePolicy) bool {
	if proposed.Name == current.Name {
		return true
	}
	restrictsNamespaces := !b.deleting && len(proposed.Spec.Namespaces) > 0
	return restrictsNamespaces && proposed.Spec.Resource(proposed.Name) == current.Spec.Resource(current.Name)
}

// askNodesOf makes the Preview ask the nodes that an object selects. If the selector is invalid, the Preview asks all nodes,
// since any of them may still have an earlier version of the object.
func (b *builder) askNodesOf(object selectsNodes) {
	selector, err := object.NodeSelector()
	if err != nil {
		selector = labels.Everything()
	}
	if text := selector.String(); !slices.Contains(b.spec.NodeSelectors, text) {
		b.spec.NodeSelectors = append(b.spec.NodeSelectors, text)
	}
}
