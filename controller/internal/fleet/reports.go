package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/controller/internal/shortage"
	"github.com/nodefit/nodefit/internal/kubename"
)

// A report is an object that describes one node: a NodeFeature, a NodeDevices or a NodeResourceTopology. This file has the summaries that
// the caches keep of reports, and looks them up by node.

// Features is the cached summary of a NodeFeature.
type Features struct {
	*rule.Report
	Origin Origin
}

// Devices is the cached summary of a NodeDevices.
type Devices struct {
	*devices.Report
	// Inventory lists the free devices that could have come from another node, and Stocks say how much of each resource is free. They are
	// kept apart from the Report because they change as pods come and go.
	Inventory devices.Inventory
	Stocks    []devices.Stock
	Origin    Origin
}

// Origin identifies the API object, and its version, that a cached report was made from.
type Origin struct {
	Client                    rest.Interface
	Resource, Namespace, Name string
	UID                       types.UID
	ResourceVersion           string

	// Node is the name of the node that the report is about, if any. NodeUID is set if a Node owns the report.
	Node    string
	NodeUID types.UID

	// Fault is set if this version of the object cannot be decoded. The cache then keeps the content of the last version that could be.
	// Unknown is true if the cache has no such content.
	Fault   *DecodeError
	Unknown bool
}

// reportSource makes the summaries of one kind of report.
type reportSource Source

func (s reportSource) newFeatures(object *rule.NodeFeature) *Features {
	report := object.Report()
	return &Features{report, originOf(Source(s), object, report.Node)}
}

// faultyFeatures summarizes a NodeFeature that could be decoded only in part. salvaged is that part, and only its metadata is used.
// The content is that of lastGood, the last version that could be decoded, if there is one and it described the same node.
func (s reportSource) faultyFeatures(salvaged *rule.NodeFeature, fault *DecodeError, lastGood *Features) *Features {
	f := s.newFeatures(&rule.NodeFeature{ObjectMeta: salvaged.ObjectMeta})
	f.Origin.Fault, f.Origin.Unknown = fault, lastGood == nil || lastGood.Node != f.Node
	if f.Origin.Unknown {
		f.Report = f.Undecodable() // This is the empty report, marked as having unknown content.
	} else {
		f.Report = lastGood.Report
	}
	return f
}

func (s reportSource) newDevices(object *v1alpha1.NodeDevices) *Devices {
	return &Devices{
		devices.NewReport(object), devices.NewInventory(object), devices.NewStocks(object),
		originOf(Source(s), object, object.Name),
	}
}

// faultyDevices does for a NodeDevices what faultyFeatures does for a NodeFeature.
func (s reportSource) faultyDevices(salvaged *v1alpha1.NodeDevices, fault *DecodeError, lastGood *Devices) *Devices {
	d := s.newDevices(&v1alpha1.NodeDevices{ObjectMeta: salvaged.ObjectMeta})
	d.Origin.Fault, d.Origin.Unknown = fault, lastGood == nil
	if lastGood != nil {
		d.Report, d.Inventory, d.Stocks = lastGood.Report, lastGood.Inventory, lastGood.Stocks
	}
	return d
}

func originOf(from Source, object metav1.Object, node string) Origin {
	o := Origin{
		Client: from.Client, Resource: from.Resource, Namespace: object.GetNamespace(), Name: object.GetName(),
		UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(), Node: node,
	}
	for _, owner := range object.GetOwnerReferences() {
		if owner.APIVersion == "v1" && owner.Kind == "Node" && owner.Name == node {
			o.NodeUID = owner.UID
		}
	}
	return o
}

// Describes reports whether the report is about the Node with this UID. It is false for a report left by an earlier Node of the same name,
// and true for one that no Node owns.
func (o Origin) Describes(node types.UID) bool { return o.NodeUID == "" || o.NodeUID == node }

// Describes is [Origin.Describes] for a report that is not in a cache.
func Describes(report, node metav1.Object) bool {
	return originOf(Source{}, report, node.GetName()).Describes(node.GetUID())
}

// FeaturesAbout returns the Sources to list for the NodeFeatures of one node, given the Source of all NodeFeatures. They may yield some of
// other nodes too.
func FeaturesAbout(name string, all Source) []Source {
	if !kubename.IsLabelValue(name) { // A name that is too long for a label is only in an annotation, which no selector can match.
		return []Source{all}
	}
	labelled, own := all, all
	labelled.LabelSelector = nfd.NodeFeatureObjNodeNameLabel + "=" + name
	// In a dry run, the node's own report lacks that label, so that nfd-master ignores it. It is then found by its name.
	own.LabelSelector, own.FieldSelector = "!"+nfd.NodeFeatureObjNodeNameLabel, "metadata.name="+name
	return []Source{labelled, own}
}

// FeaturesOf returns the NodeFeatures that describe n.
func (f *Fleet) FeaturesOf(n *node.State) []*rule.Report {
	var reports []*rule.Report
	for _, r := range f.Features.OnNode(n.Name) {
		if r.Origin.Describes(n.UID) {
			reports = append(reports, r.Report)
		}
	}
	return reports
}

// DevicesOf returns the NodeDevices that describes n, or nil if there is none or its content is unknown.
func (f *Fleet) DevicesOf(n *node.State) *devices.Report {
	if r := f.Devices.Get(n.Name); r != nil && r.Origin.Describes(n.UID) && !r.Origin.Unknown {
		return r.Report
	}
	return nil
}

// Survey returns the devices of all nodes as they are now, from which package shortage works out why a pod gets none.
func (f *Fleet) Survey() *shortage.Survey {
	states := f.Nodes.List()
	nodes := make([]shortage.Node, len(states))
	for i, n := range states {
		nodes[i].State = n
		if r := f.Devices.Get(n.Name); r != nil && r.Origin.Describes(n.UID) {
			nodes[i].Stocks = r.Stocks
		}
	}
	return shortage.NewSurvey(nodes, f.Policies.List())
}

// ReportsOn returns the reports of every kind that name a node.
func (f *Fleet) ReportsOn(name string) (all []Origin) {
	for _, r := range f.Features.OnNode(name) {
		all = append(all, r.Origin)
	}
	if r := f.Devices.Get(name); r != nil {
		all = append(all, r.Origin)
	}
	if r := f.Topologies.Get(name); r != nil {
		all = append(all, *r)
	}
	return all
}

// ReportedNodes returns the node name of every report. Names may repeat, and their Nodes may not exist.
func (f *Fleet) ReportedNodes() (names []string) {
	for _, r := range f.Features.List() {
		if r.Node != "" {
			names = append(names, r.Node)
		}
	}
	for _, r := range f.Devices.List() {
		names = append(names, r.Node)
	}
	for _, r := range f.Topologies.List() {
		names = append(names, r.Node)
	}
	return names
}

// OnNewReport registers a handler for each report, of any kind, that is created after the start.
func (f *Fleet) OnNewReport(handle func(Origin)) {
	// A change with no Old is a creation. Initial is true for the objects that were there at the start.
	f.Topologies.OnChange(func(c Change[Origin]) {
		if c.Old == nil { // The controller starts without waiting for this cache, so its initial objects count as new too.
			handle(*c.New)
		}
	})
	f.Features.OnChange(func(c Change[Features]) {
		if c.Old == nil && !c.Initial {
			handle(c.New.Origin)
		}
	})
	f.Devices.OnChange(func(c Change[Devices]) {
		if c.Old == nil && !c.Initial {
			handle(c.New.Origin)
		}
	})
}
