package rule

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// request is an output as a rule or report asked for it, before references are resolved and limits are checked.
type request struct {
	node.Key
	value  string
	taint  *corev1.Taint
	source *Source
}

// isReference reports whether the value names an attribute of the node, as in @kernel.version.full.
func (q *request) isReference() bool {
	return (q.Kind == node.Label || q.Kind == node.Resource) && strings.HasPrefix(q.value, "@")
}

// requests is an ordered list with one request for each key. A later request replaces an earlier one in place.
type requests struct {
	list   []request
	index  map[node.Key]int
	denied []Refusal // reports' labels that denyNodeFeatureLabels keeps out of the list
}

// newRequests returns a list with room for the labels of some reports, and for a few more.
func newRequests(reports []*Report) *requests {
	room := 16 // a guess at what the rules will add
	for _, r := range reports {
		room += r.labels.Len()
	}
	return &requests{list: make([]request, 0, room), index: make(map[node.Key]int, room)}
}

func (q *requests) add(r request) {
	if i, ok := q.index[r.Key]; ok {
		q.list[i] = r
		return
	}
	q.index[r.Key] = len(q.list)
	q.list = append(q.list, r)
}

// addNamed gives an unprefixed key the default prefix, and adds a request for it. If the source also sets the prefixed key, the prefixed
// key wins.
func (q *requests) addNamed(r request, sourceHas func(key string) bool) {
	if !strings.Contains(r.Name, "/") {
		r.Name = defaultPrefix + r.Name
		if sourceHas(r.Name) {
			return
		}
	}
	q.add(r)
}

func (q *requests) addAll(kind node.Kind, values map[string]string, source *Source) {
	has := func(key string) bool {
		_, ok := values[key]
		return ok
	}
	for _, key := range sortedKeys(values) {
		q.addNamed(request{Key: node.Key{Kind: kind, Name: key}, value: values[key], source: source}, has)
	}
}

func (q *requests) addReport(r *Report, denied bool) {
	source := Source{Report: r.Namespace + "/" + r.Name}
	for key, value := range r.labels.All() {
		if denied {
			q.denied = append(q.denied, Refusal{source, node.Label, key, "restrictions.denyNodeFeatureLabels is set"})
			continue
		}
		q.addNamed(request{Key: node.Key{Kind: node.Label, Name: key}, value: value, source: &source}, r.labels.Has)
	}
}

func (q *requests) addRule(r *rule, labels map[string]string) {
	q.addAll(node.Label, labels, &r.source)
	q.addAll(node.Annotation, r.annotations, &r.source)
	q.addAll(node.Resource, r.resources, &r.source)
	for _, t := range r.taints {
		q.add(request{Key: node.TaintKey(t), taint: &t, source: &r.source})
	}
}
