package node

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A plan compares a Node with what each [Owner], such as the rules or the agents, wants on it, and collects the difference in two patches.
// Each owner lists the keys that it has set in annotations of the Node, called records, and leaves all other keys alone.

// Plan is the writes that take one version of a Node to the desired state.
type Plan struct {
	Status   StatusPatch
	Metadata MetadataPatch

	// Foreign lists the desired keys that were not set, because they belong to somebody else.
	Foreign []Key
	// Removed lists the keys that the plan removes, by owner.
	Removed map[Owner][]Key
	// Recheck, unless zero, is when to plan again even if nothing has changed.
	Recheck time.Time

	node *State
	// assigned are the desired keys that have been given to an owner so far: see [Plan.assign].
	assigned sets.Set[Key]
	// pruning is true in a plan from [NewPrunePlan]. No controller will run afterwards, so nothing can be left for later.
	pruning bool
}

// StatusPatch is the first write: resources, so that they are there by the time a
// label draws pods to the node.
type StatusPatch struct {
	// Resources apply to capacity and allocatable alike.
	Resources Edits[resource.Quantity]
	// Annotations are the changes to the records of resources.
	Annotations Edits[string]
}

// Empty reports whether there is nothing to send.
func (p *StatusPatch) Empty() bool { return len(p.Resources) == 0 }

// MetadataPatch is the second write: everything else, with its records.
type MetadataPatch struct {
	Labels, Annotations Edits[string]
	// Taints, unless nil, replaces the whole list, other owners' entries included.
	Taints []corev1.Taint
}

// Empty reports whether there is nothing to send.
func (p *MetadataPatch) Empty() bool {
	return len(p.Labels) == 0 && len(p.Annotations) == 0 && p.Taints == nil
}

// Edits are changes to a map. A nil value removes its key.
type Edits[V any] map[string]*V

func (e *Edits[V]) put(key string, value *V) {
	if *e == nil {
		*e = Edits[V]{}
	}
	(*e)[key] = value
}

// NewPlan compares a Node with what distinct owners desire. If several want a key that is not there yet, the first gets it.
func NewPlan(node *State, now time.Time, desired ...Desired) *Plan {
	labelCount := 0
	for i := range desired {
		labelCount += len(desired[i].Labels)
	}
	p := &Plan{node: node, assigned: make(sets.Set[Key], labelCount), Removed: map[Owner][]Key{}}
	p.Add(now, desired...)
	return p
}

// Add extends the plan with further owners.
func (p *Plan) Add(now time.Time, desired ...Desired) {
	for i := range desired {
		d := &desired[i]
		// Each of these adds the edits for one part of the Node, and for the owner's record of that part.
		p.labels(d).plan(p, d)
		p.annotations(d).plan(p, d)
		p.resources(d).plan(p, d)
		p.planTaints(d)
		p.planLeftovers(d, now) // Leftovers are the resources that the kubelet keeps at zero once they are no longer advertised.
		p.Recheck = Earlier(p.Recheck, d.recheck)
	}
	if p.Status.Empty() {
		// If no resource changes, the records go in the metadata patch, which saves a request.
		for key, value := range p.Status.Annotations {
			p.Metadata.Annotations.put(key, value)
		}
		p.Status.Annotations = nil
	}
}

// OnlyAddsLabels reports whether the plan adds labels, and changes nothing else except the owner's record of its labels.
func (p *Plan) OnlyAddsLabels(owner Owner) bool {
	for key, value := range p.Metadata.Labels {
		if value == nil || p.node.Labels.Has(key) {
			return false
		}
	}
	for key := range p.Metadata.Annotations {
		if key != owner.labels {
			return false
		}
	}
	return len(p.Metadata.Labels) > 0 && p.Metadata.Taints == nil && p.Status.Empty()
}

// Outcome returns the Node's labels as the plan leaves them.
func (p *Plan) Outcome() labels.Labels { return outcome{p} }

// outcome implements [labels.Labels] by laying the plan's edits over the Node's labels, without copying either.
type outcome struct{ plan *Plan }

func (o outcome) Lookup(key string) (string, bool) {
	value, edited := o.plan.Metadata.Labels[key]
	switch {
	case !edited:
		return o.plan.node.Labels.Lookup(key)
	case value == nil:
		return "", false
	}
	return *value, true
}

func (o outcome) Get(key string) string {
	value, _ := o.Lookup(key)
	return value
}

func (o outcome) Has(key string) bool {
	_, has := o.Lookup(key)
	return has
}

// assign gives key to the owner that is being planned, and returns true. It returns false if the key belongs to somebody else: the key is
// present on the Node but not recorded by this owner, or an earlier owner has been given it.
func (p *Plan) assign(key Key, present, recorded bool) bool {
	somebodyElses := present && !recorded
	if somebodyElses || p.assigned.Has(key) {
		p.Foreign = append(p.Foreign, key)
		return false
	}
	p.assigned.Insert(key)
	return true
}

// setRecord adds an edit that gives a record a new value, or that removes the annotation if the record lists nothing.
func setRecord(edits *Edits[string], annotation, value string) {
	if value == "" {
		edits.put(annotation, nil)
	} else {
		edits.put(annotation, &value)
	}
}
