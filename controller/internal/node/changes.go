package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Change is one label, annotation, resource or taint that a plan adds, changes or removes. Old is nil for an addition, and New is nil for
// a removal.
type Change struct {
	Key
	Old *string `json:"old,omitempty"`
	New *string `json:"new,omitempty"`
}

func (c Change) String() string {
	switch {
	case c.Old == nil:
		return fmt.Sprintf("+%s %s=%s", c.Kind, c.Name, *c.New)
	case c.New == nil:
		return fmt.Sprintf("-%s %s", c.Kind, c.Name)
	}
	return fmt.Sprintf("~%s %s=%s (was %s)", c.Kind, c.Name, *c.New, *c.Old)
}

// Changes are ordered by kind and name.
type Changes []Change

func (all Changes) String() string {
	texts := make([]string, len(all))
	for i, c := range all {
		texts[i] = c.String()
	}
	return strings.Join(texts, ", ")
}

// Changes returns what the plan changes on the Node. It leaves out the annotations in which nodefit records the keys that it owns.
func (p *Plan) Changes() (all Changes) {
	// p.node is the Node as it is now. In the plan's maps, a nil value removes the key.
	for name, value := range p.Metadata.Labels {
		all = append(all, Change{Key{Label, name}, optional(p.node.Labels.Lookup(name)), value})
	}
	for name, value := range p.Metadata.Annotations {
		if !isRecord(name) {
			all = append(all, Change{Key{Annotation, name}, optional(p.node.Annotations.Lookup(name)), value})
		}
	}
	for name, amount := range p.Status.Resources {
		old, present := p.node.Capacity[corev1.ResourceName(name)]
		change := Change{Key: Key{Resource, name}, Old: optional(old.String(), present)}
		if amount != nil {
			change.New = new(amount.String())
		}
		all = append(all, change)
	}
	if p.Metadata.Taints != nil { // A nil list leaves the taints alone, and any other replaces them all.
		all = append(all, taintChanges(p.node.Taints, p.Metadata.Taints)...)
	}
	slices.SortFunc(all, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return all
}

func optional(value string, present bool) *string {
	if !present {
		return nil
	}
	return &value
}

func taintChanges(before, after []corev1.Taint) (all Changes) {
	old := map[Key]*string{}
	for _, taint := range before {
		old[TaintKey(taint)] = &taint.Value
	}
	for _, taint := range after {
		key := TaintKey(taint)
		if was := old[key]; was == nil || *was != taint.Value {
			all = append(all, Change{key, was, &taint.Value})
		}
		delete(old, key)
	}
	for key, was := range old { // What is left in old has been removed.
		all = append(all, Change{Key: key, Old: was})
	}
	return all
}
