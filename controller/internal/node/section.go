package node

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// section is one of a Node's maps (its labels, annotations or resources), as one [Owner] sees it. It lets [section.plan] treat all three
// alike: set the keys that the owner wants, remove those that it set earlier and no longer wants, and leave the rest alone.
type section[V any] struct {
	kind   Kind
	wanted map[string]V
	// has and equals look at the map as it is on the Node.
	has    func(key string) bool
	equals func(key string, value V) bool
	// edits is where the plan collects its changes to the map.
	edits *Edits[V]

	// record is the annotation that lists the owner's keys in this map. recordEdits is where a change to that annotation goes.
	record      string
	recordEdits *Edits[string]
}

// plan adds the edits that give the map the wanted keys, and updates the record. If the record lists a and b, and the owner wants b and c,
// then a is removed, c is set, and the record lists b and c. There are two exceptions:
//   - An adopted key counts as the owner's, though its record does not list it: see [Desired.Adopted].
//   - A frozen key that the Node has is neither changed nor removed, as when the rule behind it does not compile: see [Desired.Frozen].
func (s section[V]) plan(p *Plan, d *Desired) {
	recorded := d.Owner.parseKeys(p.node.Annotations.Get(s.record))
	ours := recorded
	if adopted := d.adopted(s.kind); len(adopted) > 0 {
		ours = recorded.Clone().Insert(adopted...)
	}
	toRecord := s.setWanted(p, d, ours) // This must come first: it fills p.assigned, from which removeUnwanted learns what is wanted.
	frozen := s.removeUnwanted(p, d, ours)
	toRecord.Insert(frozen...)
	if !toRecord.Equal(recorded) {
		setRecord(s.recordEdits, s.record, d.Owner.formatKeys(toRecord))
	}
}

// setWanted sets each wanted key that does not belong to somebody else, and returns those keys.
func (s section[V]) setWanted(p *Plan, d *Desired, ours sets.Set[string]) sets.Set[string] {
	assigned := make(sets.Set[string], len(s.wanted))
	names := slices.AppendSeq(make([]string, 0, len(s.wanted)), maps.Keys(s.wanted))
	slices.Sort(names)
	for _, name := range names {
		key, value, present := Key{s.kind, name}, s.wanted[name], s.has(name)
		// assign adds the key to p.assigned. It refuses a key that an earlier owner has been given, or that is present and not ours.
		if !p.assign(key, present, ours.Has(name)) {
			continue
		}
		assigned.Insert(name)
		staysAsItIs := present && (s.equals(name, value) || d.isFrozen(key))
		if !staysAsItIs {
			s.edits.put(name, new(value))
		}
	}
	return assigned
}

// removeUnwanted removes the owner's keys that are not wanted any more, except the frozen ones, which it returns. A key that has been
// assigned stays, whether to this owner or to an earlier one in the plan.
func (s section[V]) removeUnwanted(p *Plan, d *Desired, ours sets.Set[string]) (frozen []string) {
	for name := range ours {
		key := Key{s.kind, name}
		if p.assigned.Has(key) || !s.has(name) {
			continue
		}
		if d.isFrozen(key) {
			frozen = append(frozen, name)
			continue
		}
		s.edits.put(name, nil) // nil removes the key.
		p.Removed[d.Owner] = append(p.Removed[d.Owner], key)
	}
	return frozen
}

func (p *Plan) labels(d *Desired) section[string] {
	return section[string]{
		kind: Label, wanted: d.Labels, edits: &p.Metadata.Labels,
		has: p.node.Labels.Has, equals: equalsIn(p.node.Labels),
		record: d.Owner.labels, recordEdits: &p.Metadata.Annotations,
	}
}

func (p *Plan) annotations(d *Desired) section[string] {
	return section[string]{
		kind: Annotation, wanted: d.Annotations, edits: &p.Metadata.Annotations,
		has: p.node.Annotations.Has, equals: equalsIn(p.node.Annotations),
		record: d.Owner.annotations, recordEdits: &p.Metadata.Annotations,
	}
}

// resources returns a section that compares capacity only. The kubelet derives allocatable from capacity at each status update, less any
// reservation, so it would undo every correction of allocatable.
func (p *Plan) resources(d *Desired) section[resource.Quantity] {
	return section[resource.Quantity]{
		kind: Resource, wanted: d.Resources, edits: &p.Status.Resources,
		has: func(name string) bool {
			_, ok := p.node.Capacity[corev1.ResourceName(name)]
			return ok
		},
		equals: func(name string, amount resource.Quantity) bool {
			return amount.Equal(p.node.Capacity[corev1.ResourceName(name)])
		},
		record: d.Owner.resources, recordEdits: &p.Status.Annotations,
	}
}

func equalsIn(m packed.Map) func(key, value string) bool {
	return func(key, value string) bool { return m.Get(key) == value }
}
