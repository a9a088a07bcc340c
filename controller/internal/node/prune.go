package node

import (
	"regexp"
	"strings"
	"time"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// A record is an annotation in which a part of nodefit, an [Owner], lists the keys that it has set on a Node. ownerRecord matches the
// records of an owner made by [NewOwner], such as nodefit.io/agent-labels, and captures the owner's name.
var ownerRecord = regexp.MustCompile(`^(?:[-.a-z0-9]+\.)?nodefit\.io/([-a-z0-9]+)-(?:labels|annotations|resources|taints|advertised)$`)

// NewPrunePlan returns a plan that removes from a Node every key that one installation has recorded there, and the records too. The output
// of NodeFeatureRules is included only if withRules is true, since NFD may have written it.
func NewPrunePlan(node *State, instance string, withRules bool) *Plan {
	// An owner that desires nothing loses all its keys.
	var desired []Desired
	if withRules {
		desired = append(desired, Desired{Owner: Rules(instance)})
	}
	found := map[Owner]bool{}
	for annotation := range node.Annotations.All() {
		if match := ownerRecord.FindStringSubmatch(annotation); match != nil {
			// The annotation may be another installation's. That does no harm: this owner reads only the records of the given instance.
			if owner := NewOwner(match[1]).In(instance); !found[owner] {
				found[owner] = true
				desired = append(desired, Desired{Owner: owner})
			}
		}
	}
	// Start with no owner, because pruning must be set before any is added. A pruning plan waits for nothing, so it needs no real time.
	p := NewPlan(node, time.Time{})
	p.pruning = true
	p.Add(time.Time{}, desired...)
	return p
}

// isRecord reports whether an annotation is a record. The rules' owner keeps its records under the domain of Node Feature Discovery (NFD).
func isRecord(annotation string) bool {
	return strings.Contains(annotation, nfd.AnnotationNs+"/") || ownerRecord.MatchString(annotation)
}
