package report

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodefit/nodefit/internal/kubename"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// NodeFeature is Node Feature Discovery's report. Its Go types are not used,
// since they would link all of k8s.io/api/core into every node's companion.
var NodeFeature = Kind{
	Name:     "NodeFeature",
	Resource: schema.GroupVersionResource{Group: "nfd.k8s-sigs.io", Version: "v1alpha1", Resource: "nodefeatures"},
}

const nfdNodeLabel = "nfd.node.kubernetes.io/node-name"

// object is a JSON object.
type object = map[string]any

// Features returns the NodeFeature of a node. Node Feature Discovery has three kinds of feature: flags are sets of names, attributes are
// maps of strings, and instances are lists of such maps. Unless nfdLabel is true, the result lacks the label by which nfd-master finds it.
func Features(node metav1.Object, found *nodefitv1.WatchFeaturesResponse, nfdLabel bool) *Report {
	flags, attributes, instances := object{}, object{}, object{}
	for name, set := range found.GetFlags() {
		elements := make(object, len(set.GetElements()))
		for _, flag := range set.GetElements() {
			elements[flag] = object{}
		}
		flags[name] = object{"elements": elements}
	}
	for name, set := range found.GetAttributes() {
		attributes[name] = object{"elements": objectOf(set.GetElements())}
	}
	for name, set := range found.GetInstances() {
		elements := make([]any, len(set.GetElements()))
		for i, instance := range set.GetElements() {
			elements[i] = object{"attributes": objectOf(instance.GetElements())}
		}
		instances[name] = object{"elements": elements}
	}

	// The plugin does not know the Node's name, so it is added here.
	systemName := objectOf(found.GetAttributes()["system.name"].GetElements())
	systemName["nodename"] = node.GetName()
	attributes["system.name"] = object{"elements": systemName}

	report := &Report{NodeUID: node.GetUID(), Content: object{"spec": object{
		"features": object{"flags": flags, "attributes": attributes, "instances": instances},
		"labels":   objectOf(found.GetLabels()),
	}}}
	// Leave the label out if the node's name is too long for it: a shortened name could be another node's.
	if nfdLabel && kubename.IsLabelValue(node.GetName()) {
		report.Labels = map[string]string{nfdNodeLabel: node.GetName()}
	}
	return report
}

func objectOf(values map[string]string) object {
	o := make(object, len(values))
	for key, value := range values {
		o[key] = value
	}
	return o
}
