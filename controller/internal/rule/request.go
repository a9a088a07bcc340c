package rule

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// request is a label, annotation, resource or taint as a rule or a NodeFeature asked for it, before its value is resolved and the limits
// are checked.
type request struct {
	node.Key // the Kind and Name of what is asked for
	value    string
	taint    *corev1.Taint // set in place of value, for a taint
	source   *Source
}

// isReference reports whether the value names an attribute of the node, as in @kernel.version.full.
func (req *request) isReference() bool {
	return (req.Kind == node.Label || req.Kind == node.Resource) && strings.HasPrefix(req.value, "@")
}

// requests is an ordered list with one request for each key. A later request replaces an earlier one in place.
type requests struct {
	list   []request
	index  map[node.Key]int
	denied []Refusal // reports' labels that denyNodeFeatureLabels keeps out of the list
}

// newRequests returns an empty list, with capacity for the reports' labels and a few more.
func newRequests(reports []*Report) *requests {
	room := 16 // a guess at what the rules will add
	for _, r := range reports {
		room += r.labels.Len()
	}
	return &requests{list: make([]request, 0, room), index: make(map[node.Key]int, room)}
}

// addReport adds the spec.labels of a NodeFeature or, if denied is true, records a refusal for each.
func (all *requests) addReport(report *Report, denied bool) {
	source := Source{Report: report.Namespace + "/" + report.Name}
	for key, value := range report.labels.All() {
		if denied {
			all.denied = append(all.denied, Refusal{source, node.Label, key, "restrictions.denyNodeFeatureLabels is set"})
			continue
		}
		all.addNamed(request{Key: node.Key{Kind: node.Label, Name: key}, value: value, source: &source}, report.labels.Has)
	}
}

// addRule adds the outputs of a rule that has matched. labels has the rule's fixed labels and those that its template has made.
func (all *requests) addRule(r *rule, labels map[string]string) {
	all.addMap(node.Label, labels, &r.source)
	all.addMap(node.Annotation, r.annotations, &r.source)
	all.addMap(node.Resource, r.resources, &r.source)
	for _, t := range r.taints {
		all.add(request{Key: node.TaintKey(t), taint: &t, source: &r.source})
	}
}

// addMap adds a request for each of a rule's labels, annotations or resources, in the order of their keys.
func (all *requests) addMap(kind node.Kind, values map[string]string, source *Source) {
	has := func(key string) bool {
		_, ok := values[key]
		return ok
	}
	for _, key := range sortedKeys(values) {
		all.addNamed(request{Key: node.Key{Kind: kind, Name: key}, value: values[key], source: source}, has)
	}
}

// addNamed adds a request, and gives its key the default prefix if it has none. A source may set both "gpu" and
// "feature.node.kubernetes.io/gpu", and the prefixed key then wins. sourceHas reports whether the request's source sets a key.
func (all *requests) addNamed(req request, sourceHas func(key string) bool) {
	if !strings.Contains(req.Name, "/") {
		req.Name = defaultPrefix + req.Name
		if sourceHas(req.Name) {
			return
		}
	}
	all.add(req)
}

func (all *requests) add(req request) {
	if i, ok := all.index[req.Key]; ok {
		all.list[i] = req
		return
	}
	all.index[req.Key] = len(all.list)
	all.list = append(all.list, req)
}
