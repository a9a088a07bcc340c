package node

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// TaintEffects lists the effects that a taint can have.
var TaintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

// TaintKey returns the Key that identifies a taint: its key and effect, without its value.
func TaintKey(t corev1.Taint) Key { return Key{Taint, t.Key + ":" + string(t.Effect)} }

// planTaints adds the taints that an owner desires, and removes those that it set earlier and no longer desires. An annotation of the
// Node, the owner's record, lists the taints that it has set. A patch replaces the whole list of taints, so all others are carried over.
func (p *Plan) planTaints(d *Desired) {
	recorded := parseTaints(p.node.Annotations.Get(d.Owner.taints))
	before := p.Metadata.Taints // An earlier owner in this plan may have changed the taints already.
	if before == nil {
		before = p.node.Taints
	}
	taints, desiredEntries := p.addTaints(d, before, recorded)
	taints, frozenEntries := p.removeTaints(d, taints, recorded)

	if !slices.Equal(taints, before) {
		p.Metadata.Taints = taints
	}
	if record := strings.Join(slices.Concat(desiredEntries, frozenEntries), ","); !maps.Equal(parseTaints(record), recorded) {
		setRecord(&p.Metadata.Annotations, d.Owner.taints, record)
	}
}

// addTaints returns a copy of a Node's taints with the desired taints added, and their entries for the owner's record.
func (p *Plan) addTaints(d *Desired, before []corev1.Taint, recorded map[Key]string) (taints []corev1.Taint, entries []string) {
	taints = slices.Clone(before)
	indexOf := map[Key]int{}
	for i, t := range slices.Backward(taints) { // If a key occurs twice, the first one counts.
		indexOf[TaintKey(t)] = i
	}
	for _, wanted := range d.Taints {
		key := TaintKey(wanted)
		i, present := indexOf[key]
		_, isRecorded := recorded[key]
		if !p.assign(key, present, isRecorded) { // On success, assign adds the key to p.assigned.
			continue // The taint is somebody else's: it is on the Node without this owner's record, or an earlier owner desires it.
		}
		if !present {
			i = len(taints)
			taints = append(taints, wanted)
		} else if !d.isFrozen(key) { // A frozen key must stay as it is, as while the rule that sets it cannot be evaluated.
			taints[i].Value = wanted.Value // Keep TimeAdded, from which tolerationSeconds counts.
		}
		entries = append(entries, taints[i].ToString())
	}
	return taints, entries
}

// removeTaints leaves out the owner's taints that no owner so far desires. It keeps those that are frozen, and returns
// their entries for the owner's record.
func (p *Plan) removeTaints(d *Desired, taints []corev1.Taint, recorded map[Key]string) (kept []corev1.Taint, entries []string) {
	kept = []corev1.Taint{} // In a patch, nil means no change.
	for _, t := range taints {
		key := TaintKey(t)
		_, isRecorded := recorded[key]
		ours := isRecorded || slices.Contains(d.Adopted, key) // An adopted key counts as the owner's, whoever set it.
		switch {
		case !ours || p.assigned.Has(key):
			kept = append(kept, t)
		case d.isFrozen(key):
			kept = append(kept, t)
			entries = append(entries, t.ToString())
		default:
			p.Removed[d.Owner] = append(p.Removed[d.Owner], key)
		}
	}
	return kept, entries
}

// parseTaints reads a record of the form key=value:Effect,... and returns each taint's value.
func parseTaints(record string) map[Key]string {
	values := map[Key]string{}
	for _, entry := range splitRecord(record) {
		pair, effect, _ := strings.Cut(entry, ":")
		key, value, _ := strings.Cut(pair, "=")
		values[Key{Taint, key + ":" + effect}] = value
	}
	return values
}
