package node

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/policy"
)

// Kind is a kind of thing on a Node.
type Kind string

// The kinds of thing that an owner can put on a Node.
const (
	Label      Kind = "label"
	Annotation Kind = "annotation"
	Resource   Kind = "resource"
	Taint      Kind = "taint"
)

// Key names one thing on a Node. For a taint, Name is <key>:<effect>.
type Key struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// Owner is a part of nodefit that writes to Nodes, such as the rules or the agents. An owner lists the keys that it has set in annotations
// of the Node, called its records, so that it can later remove exactly those keys.
type Owner struct {
	// These are the annotation keys of the records. advertised is for device plugins' resources: see [Desired.Advertised].
	labels, annotations, resources, taints, advertised string
	// prefix is left out of the keys that the records list, as in the records of Node Feature Discovery (NFD).
	prefix string
}

// NewOwner returns an owner with records such as nodefit.io/<name>-labels.
func NewOwner(name string) Owner {
	base := policy.Domain + "/" + name
	return Owner{
		labels:      base + "-labels",
		annotations: base + "-annotations",
		resources:   base + "-resources",
		taints:      base + "-taints",
		advertised:  base + "-advertised",
	}
}

// Rules returns the owner of what NodeFeatureRules set. It uses the same records as NFD, so that either program can take over from the
// other. Unlike in NFD, each instance has its own record of taints.
func Rules(instance string) Owner {
	return Owner{
		labels:      nfd.FeatureLabelsAnnotation,
		annotations: nfd.FeatureAnnotationsTrackingAnnotation,
		resources:   nfd.ExtendedResourceAnnotation,
		taints:      nfd.NodeTaintsAnnotation,
		advertised:  nfd.AnnotationNs + "/advertised",
		prefix:      nfd.FeatureLabelNs + "/",
	}.In(instance)
}

// In returns the owner for one of several installations in a cluster. Each keeps separate records, such as
// <instance>.nodefit.io/agent-labels. The default installation has an empty instance.
func (o Owner) In(instance string) Owner {
	if instance != "" {
		for _, record := range []*string{&o.labels, &o.annotations, &o.resources, &o.taints, &o.advertised} {
			*record = instance + "." + *record
		}
	}
	return o
}

// Desired is everything that one owner wants on a Node. Any other key in the owner's records is removed. If an owner cannot
// tell what it wants, pass no Desired for it, and its keys and records stay as they are.
type Desired struct {
	Owner Owner

	Labels      map[string]string
	Annotations map[string]string
	Resources   map[string]resource.Quantity
	Taints      []corev1.Taint // unique by key and effect

	// Advertised are device plugins' resources, whose amounts the kubelet writes. They are only recorded, so that the zero which
	// the kubelet leaves behind can be removed later.
	Advertised []string

	// Frozen, if set, picks keys that must stay as they are: if the owner has already set such a key on the Node, it is neither changed
	// nor removed.
	Frozen func(Key) bool
	// Adopted are keys that count as the owner's, though somebody else may have set them. Each is removed unless it is desired.
	Adopted []Key

	recheck time.Time // See [Desired.RecheckBy].
}

// RecheckBy asks for a new plan no later than t, even if nothing changes. The zero time is ignored.
func (d *Desired) RecheckBy(t time.Time) { d.recheck = Earlier(d.recheck, t) }

// Earlier returns the earlier of two times at which to check again. The zero time means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}

func (d *Desired) adopted(kind Kind) (names []string) {
	for _, key := range d.Adopted {
		if key.Kind == kind {
			names = append(names, key.Name)
		}
	}
	return names
}

func (d *Desired) isFrozen(key Key) bool { return d.Frozen != nil && d.Frozen(key) }

func splitRecord(record string) []string {
	return strings.FieldsFunc(record, func(r rune) bool { return r == ',' || r == ' ' })
}

// parseKeys returns the full keys that a record lists. With the prefix p.io/, "a,x.io/b" lists p.io/a and x.io/b.
func (o Owner) parseKeys(record string) sets.Set[string] {
	listed := splitRecord(record)
	keys := make(sets.Set[string], len(listed))
	for _, key := range listed {
		if !strings.Contains(key, "/") {
			key = o.prefix + key
		}
		keys.Insert(key)
	}
	return keys
}

// formatKeys is the inverse of parseKeys.
func (o Owner) formatKeys(keys sets.Set[string]) string {
	short := make([]string, 0, len(keys))
	for key := range keys {
		short = append(short, strings.TrimPrefix(key, o.prefix))
	}
	slices.Sort(short)
	return strings.Join(short, ",")
}
