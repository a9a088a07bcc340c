package node

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// TaintEffects lists the effects that a taint can have.
var TaintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

// TaintKey returns the Key that identifies a taint. Its value is no part of that.
func TaintKey(t corev1.Taint) Key { return Key{Taint, t.Key + ":" + string(t.Effect)} }

// parseTaints reads a record of the form key=value:Effect,... and returns the values.
func parseTaints(record string) map[Key]string {
	values := map[Key]string{}
	for _, entry := range splitRecord(record) {
		pair, effect, _ := strings.Cut(entry, ":")
		key, value, _ := strings.Cut(pair, "=")
		values[Key{Taint, key + ":" + effect}] = value
	}
	return values
}

func (p *Plan) planTaints(d *Desired) {
	recorded := parseTaints(p.node.Annotations.Get(d.Owner.taints))
	before := p.Metadata.Taints // An earlier owner may have changed them.
	if before == nil {
		before = p.node.Taints
	}
	taints, desired := p.addTaints(d, before, recorded)
	taints, frozen := p.removeTaints(d, taints, recorded)

	if !slices.Equal(taints, before) {
		p.Metadata.Taints = taints
	}
	if record := strings.Join(slices.Concat(desired, frozen), ","); !maps.Equal(parseTaints(record), recorded) {
		setRecord(&p.Metadata.Annotations, d.Owner.taints, record)
	}
}

// addTaints returns a copy of a Node's taints with the desired taints added, and their entries for the owner's record.
func (p *Plan) addTaints(d *Desired, before []corev1.Taint, recorded map[Key]string) (taints []corev1.Taint, entries []string) {
	taints = slices.Clone(before)
	places := map[Key]int{}
	for i, t := range slices.Backward(taints) {
		places[TaintKey(t)] = i
	}
	for _, wanted := range d.Taints {
		key := TaintKey(wanted)
		i, present := places[key]
		_, isRecorded := recorded[key]
		if !p.assign(key, present, isRecorded) {
			continue
		}
		if !present {
			i = len(taints)
			taints = append(taints, wanted)
		} else if !d.isFrozen(key) {
			taints[i].Value = wanted.Value // Keep TimeAdded, from which tolerationSeconds counts.
		}
		entries = append(entries, taints[i].ToString())
	}
	return taints, entries
}

// removeTaints leaves out the owner's taints that nobody desires. It keeps the frozen taints, and returns their entries for the owner's
// record.
func (p *Plan) removeTaints(d *Desired, taints []corev1.Taint, recorded map[Key]string) (kept []corev1.Taint, entries []string) {
	kept = []corev1.Taint{} // In a patch, nil means no change.
	for _, t := range taints {
		key := TaintKey(t)
		_, isRecorded := recorded[key]
		ours := isRecorded || slices.Contains(d.Adopted, key)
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
