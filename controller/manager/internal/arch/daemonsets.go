package arch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	daemonSetWorkers = 4
	// Look-ups back off, because an image can stay unknown for good, as when only the nodes have credentials for it.
	firstLookUpPause = 5 * time.Second
	lastLookUpPause  = 30 * time.Minute
)

// DaemonSets fits the pod templates of DaemonSets to the CPU architectures of their images. It adds tolerations for the tainted nodes that
// can run the images, and a node affinity that keeps the pods off nodes that cannot. The pod webhook cannot do this, because no pod is
// created for a node whose taint the template does not tolerate.
type DaemonSets struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Config and Events.

	images *registry.Resolver
	queue  *loop.Queue[string]

	// optInChanged fires when a namespace is created, or opts in or out by its label. It starts a pass over all DaemonSets.
	optInChanged latest.Signal
	// targets remembers the kinds of node, by architecture and taint, that each DaemonSet is meant for.
	targets targets
	// reverts spaces out the writes to a DaemonSet on which something keeps undoing nodefit's change.
	reverts reverts
	// lookUpBackoff spaces out the look-ups for a DaemonSet whose images are unknown.
	lookUpBackoff workqueue.TypedRateLimiter[string]
}

// NewDaemonSets returns the loop, whose queue lives until ctx ends.
func NewDaemonSets(ctx context.Context, env loop.Env, images *registry.Resolver) *DaemonSets {
	l := &DaemonSets{Env: env, images: images, queue: loop.NewQueue[string](ctx, env, "daemonsets"), optInChanged: latest.NewSignal()}
	l.lookUpBackoff = workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstLookUpPause, lastLookUpPause)
	env.Fleet.DaemonSets.OnChange(func(c fleet.Change[appsv1.DaemonSet]) {
		if c.Differs(sameTemplate) {
			d := c.Latest()
			l.lookUpBackoff.Forget(d.Namespace + "/" + d.Name)
			l.queue.Add(d.Namespace + "/" + d.Name)
		}
	})
	env.Fleet.Namespaces.OnChange(func(c fleet.Change[fleet.Namespace]) {
		if c.New == nil || c.Initial { // The first pass covers the namespaces that were there at the start.
			return
		}
		if c.Old == nil || c.Old.Labels[optLabel] != c.New.Labels[optLabel] { // optLabel is nodefit.io/arch.
			l.optInChanged.Fire()
		}
	})
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.New != nil && (c.Old == nil || !c.Old.Equal(c.New)) {
			// Only kinds of node matter. So queue, at a low priority, just the DaemonSets to which this node's kind is new.
			l.queue.AddBehind(l.targets.affectedBy(&env.Config.Get().ImageArchitecture, c.New)...)
		}
	})
	return l
}

// sameTemplate reports whether two versions of a DaemonSet call for the same change.
func sameTemplate(a, b *appsv1.DaemonSet) bool {
	return a.UID == b.UID && a.Generation == b.Generation && a.Labels[optLabel] == b.Labels[optLabel]
}

// Run works until ctx ends.
func (l *DaemonSets) Run(ctx context.Context) {
	l.queue.RunWithResync(ctx, daemonSetWorkers, l.reconcile, l.optInChanged, func() {
		for _, d := range l.Fleet.DaemonSets.List() {
			l.queue.AddBehind(d.Namespace + "/" + d.Name)
		}
	})
}

// reconcile fits one DaemonSet's template to its images and its nodes. key is <namespace>/<name>.
//
// It leaves the template as it is if the feature is off, or an image cannot be looked up. It takes back nodefit's additions if the
// DaemonSet is not opted in, or its images have no architecture in common. In both of those cases, retarget gets no shared architecture.
func (l *DaemonSets) reconcile(ctx context.Context, key string) (recheck time.Time, err error) {
	d := l.Fleet.DaemonSets.Get(key)
	settings := &l.Config.Get().ImageArchitecture
	l.targets.forget(key) // New nodes queue this DaemonSet only if targets.update, below, remembers it again.
	if d == nil {
		l.lookUpBackoff.Forget(key)
		l.reverts.forget(key)
		return time.Time{}, nil
	}
	namespace := l.Fleet.Namespaces.Get(d.Namespace)
	turnedOn := settings.Enabled && settings.DaemonSets != config.Ignore
	inOwnNamespace := d.Namespace == l.Fleet.Namespace
	// A namespace is nil if it is not in the cache yet. Its arrival starts another pass.
	leaveAlone := !turnedOn || inOwnNamespace || namespace == nil || d.DeletionTimestamp != nil
	if leaveAlone {
		return time.Time{}, nil
	}
	current := &d.Spec.Template.Spec
	addedBefore := parseAdded(d.Annotations[l.addedAnnotation()])
	var support imageSupport
	var kinds sets.Set[kind]
	if optedIn(settings, d.Namespace, namespace.Labels) && !optsOut(d) {
		support = l.lookUp(ctx, d, settings.Deadline.Duration)
		if support.unknown != nil { // This is the error of an image that could not be looked up.
			l.recordEvent(d, "ArchitectureUnknown", fmt.Sprintf("Left as it is: %v.", support.unknown))
			return time.Now().Add(l.lookUpBackoff.When(key)), nil
		}
		if len(support.shared) == 0 {
			l.recordEvent(d, "NoCommonArchitecture", support.incompatibleMessage())
		}
		kinds = l.targets.update(settings, key, addedBefore.removedFrom(current), l.Fleet.Nodes.List)
	}
	l.lookUpBackoff.Forget(key)
	spec, additions := retarget(settings, current, addedBefore, support.shared, kinds)
	if equality.Semantic.DeepEqual(spec, current) && additions.String() == addedBefore.String() {
		return time.Time{}, nil
	}
	return l.change(ctx, d, spec, additions, support)
}

// optsOut reports whether a DaemonSet opts out by its label or its template's, or has an image that is never pulled (preloaded).
func optsOut(d *appsv1.DaemonSet) bool {
	return d.Labels[optLabel] == disabled || d.Spec.Template.Labels[optLabel] == disabled || preloaded(&d.Spec.Template.Spec)
}

// lookUp waits for the architectures of a DaemonSet's images, for at most limit.
func (l *DaemonSets) lookUp(ctx context.Context, d *appsv1.DaemonSet, limit time.Duration) imageSupport {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return findSupport(d.Namespace, &d.Spec.Template.Spec, func(q registry.Query) (registry.Answer, bool) {
		return l.images.Resolve(ctx, q), true // true means that there is an answer, since Resolve waits for one.
	})
}

// addedAnnotation returns the key of the annotation that records what nodefit has added to a DaemonSet's template.
func (l *DaemonSets) addedAnnotation() string { return l.Fleet.Key("architecture-added") }

// change writes a pod spec and the record of its additions to a DaemonSet. It writes nothing, and records an Event, if the mode is
// Report, or if something keeps undoing this change and the next try is not due.
func (l *DaemonSets) change(
	ctx context.Context, d *appsv1.DaemonSet, spec *corev1.PodSpec, additions added, support imageSupport,
) (recheck time.Time, err error) {
	description := "take back what nodefit added to its template"
	if additions.String() != "" {
		description = "have " + additions.String() + " in its template"
	}
	if l.Config.Get().ImageArchitecture.DaemonSets == config.Report {
		l.recordEvent(d, "WouldChange", "By its images, it would "+description+".")
		return time.Time{}, nil
	}
	key := d.Namespace + "/" + d.Name
	// reverts knows an undone change by its ID, which is the same while the images' architectures (offers) and the additions are.
	changeID := fmt.Sprint(d.UID, support.offers, additions)
	if due := l.reverts.due(key, changeID); time.Now().Before(due) {
		l.recordEvent(d, "ChangeReverted", fmt.Sprintf("Something keeps undoing nodefit's change, so the next try is at %s. "+
			"Have its owner %s, or label it %s=%s.", due.UTC().Format(time.RFC3339), description, optLabel, disabled))
		return due, nil
	}
	patch, err := l.patch(d, spec, additions)
	if err != nil {
		return time.Time{}, err
	}
	var patched appsv1.DaemonSet
	err = l.Clients.Apps.Patch(types.MergePatchType).Namespace(d.Namespace).Resource("daemonsets").Name(d.Name).
		Timeout(writeTimeout).Body(patch).Do(ctx).Into(&patched)
	if err != nil {
		return time.Time{}, err
	}
	l.reverts.written(key, changeID, time.Now())
	l.recordEvent(&patched, "TemplateChanged", "By its images, it was made to "+description+".")
	return time.Time{}, nil
}

// patch returns a merge patch with only the differences. It includes the resourceVersion, so it fails if the DaemonSet has changed.
func (l *DaemonSets) patch(d *appsv1.DaemonSet, spec *corev1.PodSpec, additions added) ([]byte, error) {
	before, after := d.DeepCopy(), d.DeepCopy()
	before.ResourceVersion = "" // This makes the resourceVersion a difference.
	after.Spec.Template.Spec = *spec
	// The cache leaves out other annotations. If after had none, the patch would say "annotations: null", and delete those too. So give
	// both versions the same dummy annotation.
	for _, version := range []*appsv1.DaemonSet{before, after} {
		metav1.SetMetaDataAnnotation(&version.ObjectMeta, corev1.LastAppliedConfigAnnotation, "")
	}
	after.Annotations[l.addedAnnotation()] = additions.String()
	if additions.String() == "" {
		delete(after.Annotations, l.addedAnnotation())
	}
	old, oldErr := json.Marshal(before)
	changed, changedErr := json.Marshal(after)
	if err := errors.Join(oldErr, changedErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(old, changed)
}

func (l *DaemonSets) recordEvent(d *appsv1.DaemonSet, reason, message string) {
	l.Events.Once(event.Event{
		Object: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name, UID: d.UID},
		Key:    fmt.Sprint(d.Generation), Reason: reason, Message: message, Normal: reason == "TemplateChanged" || reason == "WouldChange",
	})
}
