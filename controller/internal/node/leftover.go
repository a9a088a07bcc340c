package node

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// When a device plugin stops advertising a resource, the kubelet sets its capacity on the Node to zero, and never removes the key. This
// file removes such leftovers. To know which zeros are nodefit's, it keeps a record of the advertised resources in an annotation of the
// Node, as a JSON map from each resource's name to an [advertisement].
//
// The kubelet may put a removed key back for some minutes. So a resource goes through these steps:
//  1. The plugin stops advertising it, and a wait of [kubeletGracePeriod] begins.
//  2. Its capacity becomes zero. The key is removed at once, and the wait begins anew.
//  3. The wait ends. If the key has stayed away, the resource leaves the record. If the zero is back, step 2 is repeated.

// kubeletGracePeriod is a little more than the five minutes for which the kubelet keeps writing the capacity of a plugin that has stopped.
// After that the kubelet writes zero once.
const kubeletGracePeriod = 6 * time.Minute

// advertisement is the record's entry for a resource that a plugin advertises, or used to. The record is kept on the Node, so that a
// restarted controller neither forgets a leftover nor starts the wait anew.
type advertisement struct {
	// Until is when the wait ends. It is zero while the resource is advertised.
	Until time.Time `json:"until,omitzero"`
	// Removed is true once the key has been removed from the Node's capacity, even if the kubelet has since put it back.
	Removed bool `json:"removed,omitempty"`
}

// planLeftovers removes the zero capacity of resources that are no longer advertised, and updates the record. It also serves pruning,
// which takes everything of nodefit's off a Node. d.Advertised lists the resources that the plugin advertises now.
func (p *Plan) planLeftovers(d *Desired, now time.Time) {
	var before map[string]advertisement
	// d.Owner.advertised is the key of the record's annotation.
	if json.Unmarshal([]byte(p.node.Annotations.Get(d.Owner.advertised)), &before) != nil {
		before = nil // Treat an unreadable record as empty, so that nothing is removed.
	}
	after := map[string]advertisement{}
	for _, name := range d.Advertised {
		after[name] = advertisement{}
	}
	for name, entry := range before {
		if slices.Contains(d.Advertised, name) {
			continue
		}
		next, keep := p.retire(d, name, entry, now)
		if !keep {
			continue
		}
		after[name] = next
		if next.Until.After(now) {
			p.Recheck = Earlier(p.Recheck, next.Until)
		}
	}

	// A record that is empty or unreadable compares equal to no record, but pruning must still remove its annotation.
	pruneRecord := p.pruning && p.node.Annotations.Has(d.Owner.advertised)
	if maps.Equal(before, after) && !pruneRecord {
		return
	}
	record := ""
	if len(after) > 0 {
		record = string(mustMarshal(after))
	}
	setRecord(&p.Status.Annotations, d.Owner.advertised, record)
}

// retire plans the next step for a resource that is no longer advertised. It returns the resource's new entry, and whether the record
// should keep that entry.
func (p *Plan) retire(d *Desired, name string, entry advertisement, now time.Time) (_ advertisement, keep bool) {
	key := Key{Resource, name}
	if p.pruning { // No controller will run afterwards, so there is no waiting.
		capacity, present := p.node.Capacity[corev1.ResourceName(name)]
		if present && capacity.IsZero() {
			p.Status.Resources.put(name, nil) // A nil value removes the key.
		}
		return entry, false
	}
	if p.assigned.Has(key) {
		return entry, false // The plan sets a resource of this name for another owner, such as a rule.
	}
	// Decide later if the kubelet has stopped reporting, since it may yet restore the resource from its checkpoint, or if the caller
	// wants this key left as it is.
	if p.node.Offline || d.isFrozen(key) {
		return entry, true
	}
	return p.removeWhenZero(name, entry, now)
}

// removeWhenZero takes a resource through the steps at the top of this file. Its results are those of [Plan.retire].
func (p *Plan) removeWhenZero(name string, entry advertisement, now time.Time) (_ advertisement, keep bool) {
	capacity, present := p.node.Capacity[corev1.ResourceName(name)]
	deadline := now.Add(kubeletGracePeriod).UTC().Truncate(time.Second)
	if entry.Until.IsZero() {
		entry.Until = deadline
	}
	waiting := entry.Until.After(now)
	allocatable := p.node.Allocatable[corev1.ResourceName(name)]
	switch {
	case !present: // Keep the entry for as long as the kubelet may put the key back.
		return entry, waiting
	case !capacity.IsZero():
		// The kubelet has yet to write the zero, so keep the entry. But if devices are still allocatable after the wait, another plugin
		// advertises the resource, and the entry is dropped.
		return entry, waiting || allocatable.IsZero()
	case entry.Removed && waiting: // The kubelet has put the key back, so wait before removing it again.
		return entry, true
	default:
		p.Status.Resources.put(name, nil)
		return advertisement{Until: deadline, Removed: true}, true
	}
}
