package encoded

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/text"
)

var (
	nodeName = Choose[corev1.Node]("ObjectMeta.Name")
	// nodeFields leave out the bulk of a Node, which is its images and its managed fields.
	nodeFields = Choose[corev1.Node](
		"ObjectMeta.Name", "ObjectMeta.UID", "ObjectMeta.Labels", "ObjectMeta.Annotations", "Spec.Taints",
		"Status.Capacity", "Status.Allocatable", "Status.Conditions.Type", "Status.Conditions.Status", "Status.NodeInfo",
	)
)

// Node is a Node with only the fields that bear on what nodefit gives it, and on which pods fit there.
type Node struct {
	Name string
	data []byte // the nodeFields in protobuf, which takes less memory than a decoded Node
}

// NewNode takes a Node in protobuf, and keeps no reference to data.
func NewNode(data []byte) (Node, error) {
	named, err := nodeName.Decode(data)
	if err != nil {
		return Node{}, err
	}
	kept, err := nodeFields.keep(data)
	return Node{named.Name, kept}, err
}

// Decode returns a new copy of the Node.
func (n Node) Decode() *corev1.Node {
	whole := new(corev1.Node)
	decodeKept(whole, n.data)
	return whole
}

// ListNodes reads Nodes, and returns them in natural order (node-2 before node-10).
func ListNodes(ctx context.Context, from fleet.Source) ([]Node, error) {
	var nodes []Node
	err := fleet.EachEncoded[corev1.Node](ctx, from, func(data []byte) error {
		n, err := NewNode(data)
		nodes = append(nodes, n)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(nodes, func(a, b Node) int { return text.CompareNatural(a.Name, b.Name) })
	return nodes, nil
}
