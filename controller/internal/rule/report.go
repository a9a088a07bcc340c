package rule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

const (
	// A NodeFeature normally names its node in a label that Node Feature Discovery (NFD) defines. nodeNameAnnotation takes that label's
	// place if the name is too long for a label, or in a dry run, when nfd-master must not act on the report.
	nodeNameAnnotation = "nodefit.io/node-name"
	// managedByLabel is "nodefit" on a companion's reports.
	managedByLabel = "app.kubernetes.io/managed-by"

	// maxThirdParties bounds the NodeFeatures from other programs that are merged with the one from a node's companion.
	maxThirdParties = 100
)

// Report is what rules need of one NodeFeature. It is immutable.
type Report struct {
	Namespace, Name string
	// Node is the node that the report describes, or empty if the report names none.
	Node string

	created     int64 // in Unix seconds
	wholeNode   bool  // written by an nfd-worker or a companion, which describe the whole node
	undecodable bool  // its content is unknown, because it could not be decoded
	features    features
	labels      packed.Map
}

// NewReport returns the Report of a NodeFeature, and keeps no reference to the object.
func NewReport(object *nfd.NodeFeature) *Report { return Pack(object).Report() }

// Report returns what rules need of the object.
func (n *NodeFeature) Report() *Report {
	all := map[string]feature{}
	for name, set := range n.Spec.Features.Flags {
		all[name] = feature{flags: set.Elements.Map}
	}
	for name, set := range n.Spec.Features.Attributes {
		f := all[name]
		f.attributes = set.Elements
		all[name] = f
	}
	for name, set := range n.Spec.Features.Instances {
		f := all[name]
		f.instances = packed.PackList(set.Elements, func(i instance) packed.Item { return i.Attributes })
		all[name] = f
	}
	node := n.Annotations[nodeNameAnnotation]
	if node == "" {
		node = n.Labels[nfd.NodeFeatureObjNodeNameLabel]
	}
	_, fromWorker := n.Annotations[nfd.WorkerVersionAnnotation]
	return &Report{
		Namespace: n.Namespace,
		Name:      n.Name,
		Node:      node,
		created:   n.CreationTimestamp.Unix(),
		wholeNode: fromWorker || n.Labels[managedByLabel] == "nodefit",
		features:  sortFeatures(all),
		labels:    n.Spec.Labels,
	}
}

// Undecodable returns a copy of the report that is marked as having unknown content. It stands in for a NodeFeature that cannot be
// decoded.
func (r *Report) Undecodable() *Report {
	standIn := *r
	standIn.undecodable = true
	return &standIn
}

// Equal reports whether rules see the same in both reports.
func (r *Report) Equal(o *Report) bool {
	return r.Namespace == o.Namespace && r.Name == o.Name && r.Node == o.Node &&
		r.wholeNode == o.wholeNode && r.undecodable == o.undecodable && r.created == o.created && r.labels == o.labels &&
		slices.Equal(r.features, o.features)
}

// Input is all that is reported about one node.
type Input struct {
	own      *Report   // the report of the node's companion
	reports  []*Report // in merge order
	features features  // of all those reports, merged
	excess   []*Report // third parties' reports beyond maxThirdParties
}

// Merge combines the reports about one node in NFD's order: those in nodefit's namespace first, then by name, then by namespace. Later
// reports win. The parameter namespace is nodefit's.
//
// The node's own report is the one in nodefit's namespace that is named after the node. ok is false if that report is missing, or if
// a report that counts is undecodable, because the node's features are then unknown.
//
// If there are too many third parties' reports, the newest are ignored: see [Input.Refusals].
func Merge(namespace string, reports []*Report) (in Input, ok bool) {
	var thirdParties []*Report
	for _, r := range reports {
		namedAfterNode := r.Name == r.Node
		switch {
		case namedAfterNode && r.Namespace == namespace:
			in.own = r
		case namedAfterNode && r.wholeNode:
			// Ignore the report of an nfd-worker, or of another installation's companion, in another namespace.
		default:
			thirdParties = append(thirdParties, r)
		}
	}
	if len(thirdParties) > maxThirdParties { // Keep the oldest, so that a new report cannot displace one that is in use.
		slices.SortFunc(thirdParties, func(a, b *Report) int { return cmp.Or(cmp.Compare(a.created, b.created), compareNames(a, b)) })
		thirdParties, in.excess = thirdParties[:maxThirdParties], thirdParties[maxThirdParties:]
	}
	if in.own == nil {
		return Input{}, false
	}
	if in.own.undecodable || slices.ContainsFunc(thirdParties, func(r *Report) bool { return r.undecodable }) {
		return Input{}, false
	}
	in.reports = slices.Concat(thirdParties, []*Report{in.own})
	if len(in.reports) == 1 { // There is nothing to merge, so share the report's features.
		in.features = in.own.features
		return in, true
	}

	rank := func(r *Report) int {
		if r.Namespace == namespace {
			return 0
		}
		return 1
	}
	slices.SortFunc(in.reports, func(a, b *Report) int { return cmp.Or(rank(a)-rank(b), compareNames(a, b)) })
	in.features = mergeFeatures(in.reports)
	return in, true
}

func compareNames(a, b *Report) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
}

// Refusals names the reports that were ignored because there are too many.
func (in Input) Refusals() (all []Refusal) {
	for _, r := range in.excess {
		all = append(all, Refusal{
			Source: Source{Report: r.Namespace + "/" + r.Name}, Item: "spec",
			Reason: fmt.Sprintf("it is ignored, because only the %d oldest NodeFeatures of third parties count for a node", maxThirdParties),
		})
	}
	return all
}

// Feature holds the elements of one feature as plain Go values, for display.
type Feature struct {
	Flags      []string            `json:"flags,omitempty"`
	Attributes map[string]string   `json:"attributes,omitempty"`
	Instances  []map[string]string `json:"instances,omitempty"`
}

// Features returns a copy of what rules can match, by <domain>.<feature>.
func (in Input) Features() map[string]Feature {
	all := make(map[string]Feature, len(in.features))
	for _, stored := range in.features {
		f := Feature{Attributes: maps.Collect(stored.attributes.All())}
		for flag := range stored.flags.All() {
			f.Flags = append(f.Flags, flag)
		}
		for instance := range stored.instances.All() {
			f.Instances = append(f.Instances, maps.Collect(instance.All()))
		}
		all[stored.name] = f
	}
	return all
}
