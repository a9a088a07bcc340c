package reconcile

import (
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// A refusal is a rule that failed, or one of its outputs that was dropped, such as a label with an invalid value. One mistake in a
// NodeFeatureRule can cause refusals on thousands of nodes. Three steps keep the Events few:
//
//   - report groups one node's refusals by cause, and keeps one example of each.
//   - admitEvent limits how many different Events one subject gets.
//   - Events.Once drops an Event that another node or an earlier pass has recorded.

const (
	// maxCauses bounds the Events about one version of a NodeFeatureRule, or about the NodeFeatures of one namespace, within
	// causeWindow. Some reasons, such as a template's errors, can differ on every node.
	maxCauses   = 20
	causeWindow = time.Hour
	// maxSubjects bounds the rule versions and namespaces whose causes are remembered.
	maxSubjects = 8192
)

// refusals records one Event for each cause and version of a rule, however many nodes, outputs and passes have that cause.
type refusals struct {
	loop.Env // It has Fleet (the caches of the cluster's objects) and Events.

	count *prometheus.CounterVec // the Events that have been recorded, by [kindLabel]

	mu sync.Mutex
	// causes maps each subject to the keys of the Events that it has been allowed. A key is a cause, written as text.
	causes *cache.LRUExpireCache
}

// subject is what [maxCauses] applies to: one namespace's NodeFeatures, or one version of a NodeFeatureRule.
type subject struct {
	namespace  string    // set only for NodeFeatures
	rules      types.UID // of the NodeFeatureRule
	generation int64
}

// cause is what the refusals in one Event have in common.
type cause struct {
	source rule.Source // one rule of a NodeFeatureRule, or a NodeFeature
	kind   node.Kind   // the kind of the dropped output, such as a label, or "" if the whole source failed
	text   string      // the reason without its particulars, or the field at fault if the whole source failed
}

// particulars matches the parts of a reason that vary between nodes and outputs: quoted values, numbers, and all after a semicolon.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\d+|;.*`)

func newRefusals(env loop.Env) *refusals {
	return &refusals{Env: env, causes: cache.NewLRUExpireCache(maxSubjects), count: env.Counter(prometheus.CounterOpts{
		Name: "nodefit_rule_refusals_total",
		Help: "Rules that failed, as the kind rule, and outputs that were dropped, once for each cause and version of a rule. Labels: kind.",
	}, "kind", // The counter has this one label, and the rest are its values.
		"rule", string(node.Label), string(node.Annotation), string(node.Resource), string(node.Taint))}
}

// report records an Event for each cause among the refusals that arose on a node. nodeName is "" for rules that do not compile.
func (r *refusals) report(all []rule.Refusal, nodeName string) {
	var examples []rule.Refusal // the first refusal with each cause
	counts := map[cause]int{}
	for _, refusal := range all {
		c := causeOf(refusal)
		if counts[c] == 0 {
			examples = append(examples, refusal)
		}
		counts[c]++
	}
	for _, example := range examples {
		r.record(example, counts[causeOf(example)]-1, nodeName)
	}
}

// record records the Event for one cause. It quotes example, and others is how many more refusals on the node have that cause.
func (r *refusals) record(example rule.Refusal, others int, nodeName string) {
	object, generation, found := r.objectOf(example.Source)
	if !found {
		return
	}
	// A NodeFeature can ask for labels directly, in spec.labels, so it too can be the source of a refusal.
	fromNodeFeature := object.Kind == "NodeFeature"
	about := subject{rules: object.UID, generation: generation}
	if fromNodeFeature {
		about = subject{namespace: object.Namespace}
	}
	key := fmt.Sprintln(generation, example.Source.Index, example.Kind, causeOf(example).text)
	if !r.admitEvent(about, key) {
		return
	}
	e := event.Event{
		Object: object, Key: key, Message: example.String(),
		// All nodes' NodeFeatures have much the same labels, and so the same faults. With Common, only one in each namespace gets the Event.
		Common: fromNodeFeature,
	}
	switch {
	case nodeName == "":
		e.Reason = "RuleInvalid"
	case isOfOneOutput(example):
		e.Reason = "OutputRefused"
	case fromNodeFeature:
		e.Reason = "ReportIgnored"
	default:
		e.Reason = "RuleFailed"
	}
	if others > 0 {
		e.Message += fmt.Sprintf(", and so for %d more", others)
	}
	if nodeName != "" {
		e.Message += " (first seen on node " + nodeName + ")"
	}
	if r.Events.Once(e) { // Once returns false for a duplicate.
		r.count.WithLabelValues(kindLabel(example)).Inc()
	}
}

// isOfOneOutput reports whether a refusal is of one output, such as a label. Any other is of a whole rule or report, and its Item is
// the field at fault.
func isOfOneOutput(r rule.Refusal) bool { return r.Kind != "" }

// causeOf returns what a refusal has in common with others that should share its Event.
func causeOf(r rule.Refusal) cause {
	if isOfOneOutput(r) {
		return cause{r.Source, r.Kind, particulars.ReplaceAllString(r.Reason, "")}
	}
	return cause{r.Source, r.Kind, r.Item}
}

// kindLabel returns the kind under which the metric counts a refusal.
func kindLabel(r rule.Refusal) string {
	if isOfOneOutput(r) {
		return string(r.Kind)
	}
	return "rule"
}

// admitEvent reports whether a subject may have the Event with this key. It allows the first [maxCauses] keys in each [causeWindow].
func (r *refusals) admitEvent(about subject, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored, found := r.causes.Get(about)
	if !found {
		stored = sets.New[string]()
		r.causes.Add(about, stored, causeWindow)
	}
	keys := stored.(sets.Set[string])
	if len(keys) < maxCauses {
		keys.Insert(key)
	}
	return keys.Has(key)
}

// reportUndecodable records an Event on each NodeFeature or NodeDevices of a node that cannot be decoded.
func (r *refusals) reportUndecodable(nodeName string) {
	for _, report := range r.Fleet.ReportsOn(nodeName) {
		if report.Fault == nil {
			continue
		}
		kind := v1alpha1.GroupVersion.WithKind("NodeDevices")
		if report.Namespace != "" { // Of the two kinds, only NodeFeatures have a namespace.
			kind = nfd.SchemeGroupVersion.WithKind("NodeFeature")
		}
		object := corev1.ObjectReference{Namespace: report.Namespace, Name: report.Name, UID: report.UID}
		object.SetGroupVersionKind(kind)
		r.Events.Once(event.Event{
			Object: object, Reason: "ReportInvalid",
			Message: fmt.Sprintf("%v. What the report gave node %s stays as it is.", report.Fault.FieldError, nodeName),
		})
	}
}

// objectOf returns the NodeFeature or NodeFeatureRule that a refusal comes from, unless it has been deleted. A source names only one of the
// two, so the other look-up finds nothing. generation is 0 for a NodeFeature.
func (r *refusals) objectOf(source rule.Source) (object corev1.ObjectReference, generation int64, found bool) {
	object.APIVersion = nfd.SchemeGroupVersion.String()
	if report := r.Fleet.Features.Get(source.Report); report != nil {
		object.Kind, object.Namespace, object.Name, object.UID = "NodeFeature", report.Namespace, report.Name, report.Origin.UID
		return object, 0, true
	}
	if rules := r.Fleet.Rules.Get(source.Object); rules != nil {
		object.Kind, object.Name, object.UID = "NodeFeatureRule", rules.Name, rules.UID
		return object, rules.Generation, true
	}
	return object, 0, false
}
