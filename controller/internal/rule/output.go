package rule

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

const (
	defaultPrefix = nfd.FeatureLabelNs + "/"

	// maxItems bounds the outputs of each kind on one node.
	maxItems = 2000
	// maxRefusals bounds how many refused outputs are reported for one source. Each becomes an Event.
	maxRefusals = 100
)

// maxRecorded bounds the bytes that one kind of output adds to a Node's annotations: the list of keys that nodefit
// owns, and for annotations also their values. The API server rejects a Node with more than 256 KiB of annotations.
// Each kind has its own budget, so that a flood of labels cannot displace a taint.
func maxRecorded(kind node.Kind) int {
	if kind == node.Label || kind == node.Annotation {
		return 64 << 10
	}
	return 16 << 10
}

// admit takes each label, annotation, resource and taint that rules and reports have requested. It adds the request to the result's
// outputs if it is within the limits, and to the result's refusals otherwise.
func (r *Result) admit(wanted *requests, s *scope, limits *Limits) {
	r.Labels = make(map[string]string, min(len(wanted.list), maxItems))
	r.Annotations = map[string]string{}
	r.Resources = map[string]resource.Quantity{}
	r.Sources = make(map[node.Key]Source, len(wanted.list))
	r.unresolved = map[node.Key]bool{}

	refused := refusalLog{all: r.Refusals, counts: map[Source]int{}, full: map[Source][]node.Kind{}}
	for _, refusal := range wanted.denied {
		refused.add(refusal)
	}
	items, bytes := map[node.Kind]int{}, map[node.Kind]int{} // what has been admitted so far
	for _, q := range wanted.list {
		size := q.recordedSize()
		if items[q.Kind] == maxItems || bytes[q.Kind]+size > maxRecorded(q.Kind) {
			refused.addNoRoom(q)
			continue
		}
		if err := r.admitOne(q, s, limits); err != nil {
			refused.add(Refusal{*q.source, q.Kind, q.Name, err.Error()})
			continue
		}
		items[q.Kind]++
		bytes[q.Kind] += size
		r.Sources[q.Key] = *q.source
	}
	r.Refusals = refused.all
}

// refusalLog collects refusals, and keeps one source from flooding the list.
type refusalLog struct {
	all    []Refusal
	counts map[Source]int
	// full maps each source to the kinds of output that have already been refused for lack of room.
	full map[Source][]node.Kind
}

func (l *refusalLog) add(refusal Refusal) {
	l.counts[refusal.Source]++
	count := l.counts[refusal.Source]
	if count == maxRefusals {
		refusal.Reason += fmt.Sprintf("; only the first %d refusals of this source are reported", maxRefusals)
	}
	if count <= maxRefusals {
		l.all = append(l.all, refusal)
	}
}

// addNoRoom refuses a request for lack of room. It reports only the first such request of each source and kind.
func (l *refusalLog) addNoRoom(q request) {
	source := *q.source
	if slices.Contains(l.full[source], q.Kind) {
		return
	}
	l.full[source] = append(l.full[source], q.Kind)
	reason := fmt.Sprintf("it is the first of this source for which there is no room: a node takes %d %ss, in %d KiB of its annotations",
		maxItems, q.Kind, maxRecorded(q.Kind)>>10)
	l.all = append(l.all, Refusal{source, q.Kind, q.Name, reason})
}

// recordedSize returns the bytes that the request would add to the Node's annotations: see [maxRecorded].
func (q *request) recordedSize() int {
	size := len(strings.TrimPrefix(q.Name, defaultPrefix)) + len(",")
	switch q.Kind {
	case node.Annotation:
		return size + len(q.Name) + len(q.value)
	case node.Taint:
		return len(q.taint.ToString()) + len(",")
	default:
		return size
	}
}

// admitOne adds one request to the result's outputs, or returns why it is refused.
func (r *Result) admitOne(q request, s *scope, limits *Limits) error {
	if q.isReference() {
		value, err := r.resolve(q, s)
		if err != nil {
			return err
		}
		q.value = value
	}
	switch q.Kind {
	case node.Label:
		if err := limits.checkLabel(q.Name, q.value); err != nil {
			return err
		}
		r.Labels[q.Name] = q.value
	case node.Annotation:
		if err := limits.checkAnnotation(q.Name, q.value); err != nil {
			return err
		}
		r.Annotations[q.Name] = q.value
	case node.Resource:
		amount, err := limits.checkResource(q.Name, q.value)
		if err != nil {
			return err
		}
		r.Resources[q.Name] = amount
	case node.Taint:
		if err := limits.checkTaint(*q.taint); err != nil {
			return err
		}
		r.Taints = append(r.Taints, *q.taint)
	}
	return nil
}

// resolve looks up a value of the form @domain.feature.element.
func (r *Result) resolve(q request, s *scope) (string, error) {
	parts := strings.SplitN(q.value[1:], ".", 3)
	if len(parts) < 3 {
		return "", fmt.Errorf("%.128q must look like @domain.feature.element", q.value)
	}
	name, element := parts[0]+"."+parts[1], parts[2]
	if name == backreferences { // The value comes from the output of an earlier rule.
		for _, f := range r.frozen {
			if f.setsBackreference(element) {
				r.unresolved[q.Key] = true
				return "", fmt.Errorf("%.128q is the output of %s, which cannot be evaluated", q.value, f.source)
			}
		}
	}
	f, _ := s.feature(name)
	value, ok := f.attributes.Lookup(element)
	if !ok {
		return "", fmt.Errorf("%.128q names no attribute of the node", q.value)
	}
	return value, nil
}
