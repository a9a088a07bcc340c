package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	runLabel   = "run.nodefit.io/tracer"
	readyLabel = "ready.nodefit.io/tracer"
)

// A holding is a grant that a pod has.
type holding struct {
	grant
	byClaim bool
	// forgotten is true if the kubelet no longer has it, so that it lasts only as long as the pod's container. The kubelet has then lost its
	// checkpoint.
	forgotten bool
}

// A view is the cluster's state, read in several requests close together.
type view struct {
	*soak
	node       corev1.Node
	report     v1alpha1.NodeDevices
	ours, apps []corev1.Pod
	kubelet    checkpoint
	// grants has what was given to each pod that has not ended, by the pod's name.
	grants map[string]holding
	// claimUsers has the UIDs of the pods that the kubelet has given a claim to.
	claimUsers map[string]bool
	// offered has the IDs in the ResourceSlices, by resource.
	offered map[string][]string
}

// settle waits until everything is as the config and the hardware say, all at once.
func (s *soak) settle() {
	s.t.Helper()
	began := time.Now()
	s.pools[0].shares = 1 // How many shares a held stick has depends on its history, so only the judge checks those.
	testenv.Eventually(s.t, waitTimeout, throttled(s.writeConfig))
	testenv.Eventually(s.t, waitTimeout, throttled(func() error {
		v, err := s.readView()
		if err != nil {
			return err
		}
		err = errors.Join(v.checkPrograms(), v.checkPods(), v.checkHolders(), v.checkRules(), v.checkResources(), v.checkSlices(), v.checkReport(),
			v.checkWithdrawn(), v.checkLinks(), v.checkSpecs(), v.checkSockets())
		if err != nil && time.Since(s.complained) > 30*time.Second {
			s.complained = time.Now()
			s.note("not settled yet: %v", err)
		}
		return err
	}))
	s.note("settled in %v", time.Since(began).Round(time.Second))
}

func (s *soak) readView() (*view, error) {
	v := &view{soak: s, grants: map[string]holding{}, claimUsers: map[string]bool{}}
	err := s.request(func(ctx context.Context) (err error) {
		key := client.ObjectKey{Name: cluster.NodeName}
		v.offered, err = s.Offered(ctx)
		return errors.Join(err, s.Client.Get(ctx, key, &v.node), s.Client.Get(ctx, key, &v.report))
	})
	if err != nil {
		return nil, err
	}
	v.ours, err = s.pods(cluster.Namespace)
	if err != nil {
		return nil, err
	}
	v.apps, err = s.pods(corev1.NamespaceDefault)
	if err != nil {
		return nil, err
	}
	return v, v.readGrants()
}

func (v *view) readGrants() error {
	var checkpointErr error
	v.kubelet, checkpointErr = v.readCheckpoint()
	allocations, allocationsErr := v.allocations()
	preparations, preparationsErr := v.preparations()
	for _, prepared := range preparations {
		for uid := range prepared.podUIDs {
			v.claimUsers[uid] = true
		}
	}
	for _, pod := range v.apps {
		uid, runs := string(pod.UID), v.runningWitness(pod.Name) != nil
		_, hasRun := v.sighted.Load(pod.Name)
		allocated, byClaim := allocations[uid]
		isPreparedAsAllocated := v.claimUsers[uid] && preparations[allocated.claimUID].grant == allocated.grant
		switch {
		case pod.Status.Phase == corev1.PodFailed:
		case v.kubelet.grants[uid] != grant{}:
			v.grants[pod.Name] = holding{grant: v.kubelet.grants[uid]}
		case v.lost.grants[uid] != grant{} && runs:
			v.grants[pod.Name] = holding{grant: v.lost.grants[uid], forgotten: true}
		case byClaim && pod.DeletionTimestamp == nil && (hasRun || isPreparedAsAllocated):
			v.grants[pod.Name] = holding{grant: allocated.grant, byClaim: true}
		}
	}
	return errors.Join(checkpointErr, allocationsErr, preparationsErr)
}

// holdersOf returns the pods that have a share of a device.
func (v *view) holdersOf(device grant) (pods []string) {
	for pod, g := range v.grants {
		if g.device() == device {
			pods = append(pods, pod)
		}
	}
	return pods
}

func differ[T any](what string, want, got T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (v *view) checkPrograms() error {
	var ready []string
	for _, pod := range v.ours {
		if isReady(&pod) {
			ready = append(ready, pod.Labels["app.kubernetes.io/component"])
		}
	}
	return differ("nodefit's ready pods", []string{"controller", "controller", "node"}, ready)
}

// checkPods finds the pods that are gated, or that should be running or gone.
func (v *view) checkPods() error {
	var errs []error
	hubs := 0
	for _, pod := range v.apps {
		isHub := pod.Labels["app"] == "hub"
		switch {
		case len(pod.Spec.SchedulingGates) > 0:
			errs = append(errs, fmt.Errorf("%s is gated", pod.Name))
		case pod.DeletionTimestamp != nil && !v.waitsForSharer(&pod):
			errs = append(errs, fmt.Errorf("%s has not gone", pod.Name))
		case isHub && !isReady(&pod), pod.Labels["app"] == "tracer" && !v.agentWanted:
			errs = append(errs, fmt.Errorf("%s is %s: %s", pod.Name, pod.Status.Phase, pod.Status.Message))
		case isHub:
			hubs++
		}
	}
	if hubs == 0 {
		errs = append(errs, errors.New("the Deployment has no pod"))
	}
	return errors.Join(errs...)
}

// waitsForSharer reports whether a deleted pod cannot go because the kubelet insists on unpreparing another pod's claim for it.
func (v *view) waitsForSharer(deleted *corev1.Pod) bool {
	if len(deleted.Spec.ResourceClaims) == 0 || deleted.Spec.ResourceClaims[0].ResourceClaimName == nil || v.claimUsers[string(deleted.UID)] {
		return false
	}
	return slices.ContainsFunc(v.apps, func(other corev1.Pod) bool {
		return other.DeletionTimestamp == nil && v.claimUsers[string(other.UID)] && reflect.DeepEqual(other.Spec.ResourceClaims, deleted.Spec.ResourceClaims)
	})
}

// checkHolders finds the containers that do not run, though their sticks are plugged in, and those that run with other device numbers than
// their sticks have now. No edit may cause either.
func (v *view) checkHolders() error {
	var errs []error
	for _, pod := range v.apps {
		g, holds := v.grants[pod.Name]
		seen := v.runningWitness(pod.Name)
		if !holds {
			if seen != nil {
				errs = append(errs, fmt.Errorf("%s runs, and holds nothing: %v", pod.Name, seen))
			}
			continue
		}
		want, since := v.history.due(g.stick(), time.Now())
		switch {
		case want.Usable && (seen == nil || !isReady(&pod)):
			errs = append(errs, fmt.Errorf("%s holds %v and does not run: %v", pod.Name, g, pod.Status.ContainerStatuses))
		case seen != nil && (seen.From.Before(since) || !reflect.DeepEqual(seen.reach, want)):
			errs = append(errs, fmt.Errorf("%v, want %v", seen, want))
		}
	}
	return errors.Join(errs...)
}

// under returns the entries whose keys have one of the prefixes.
func under(all map[string]string, prefixes ...string) map[string]string {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(key, _ string) bool {
		return !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) })
	})
	return all
}

func amounts(list corev1.ResourceList) map[string]string {
	all := map[string]string{}
	for name, amount := range list {
		all[string(name)] = amount.String()
	}
	return all
}

// checkRules compares the Node with the rules and the NodeAgent. Anything more under their prefixes is an orphan.
func (v *view) checkRules() error {
	want := map[string]string{}
	for _, r := range v.rules {
		if r.value > 0 && v.plugged[r.stick] != nil {
			want[r.key] = fmt.Sprint(r.value)
		}
	}
	labels := maps.Clone(want)
	labels[foreignLabel] = "true"
	if v.agentWanted {
		labels[runLabel], labels[readyLabel] = "true", "true"
	}
	for _, resource := range v.report.Status.Resources {
		if len(resource.Devices) > 0 {
			labels[v1alpha1.DeviceLabelPrefix+resource.Policy] = "true"
		}
	}
	taints := map[string]string{}
	for _, taint := range v.node.Spec.Taints {
		taints[taint.Key] = taint.Value
	}
	return errors.Join(
		differ("labels", labels, under(v.node.Labels, rulePrefix, runLabel, readyLabel, v1alpha1.DeviceLabelPrefix)),
		differ("annotations", want, under(v.node.Annotations, rulePrefix)),
		differ("taints", want, taints),
		differ("the rules' capacity", want, under(amounts(v.node.Status.Capacity), rulePrefix)),
		differ("the rules' allocatable", want, under(amounts(v.node.Status.Allocatable), rulePrefix)),
	)
}

// checkSlices compares the ResourceSlices with the policies.
func (v *view) checkSlices() error {
	want := v.available(true)
	maps.DeleteFunc(want, func(_ string, ids []string) bool { return len(ids) == 0 })
	return differ("the devices in ResourceSlices", want, v.offered)
}

func (v *view) checkWithdrawn() error {
	var reported []string
	for _, resource := range v.report.Status.Withdrawn {
		reported = append(reported, resource.Name)
	}
	return differ("withdrawn resources", v.withdrawn(), reported)
}

// checkResources compares the Node with the policies. The kubelet goes on writing the resource of a deleted policy for
// five minutes from its own last start, so that may be there, but only empty and with its removal still to come.
func (v *view) checkResources() error {
	want := map[string]string{}
	for resource, ids := range v.available(false) {
		want[resource] = fmt.Sprint(len(ids))
	}
	var records map[string]struct{ Until time.Time }
	if err := json.Unmarshal([]byte(v.node.Annotations[v1alpha1.AdvertisedAnnotation]), &records); err != nil {
		return fmt.Errorf("the record of resources: %w", err)
	}
	got := under(amounts(v.node.Status.Allocatable), resourcePrefix)
	for resource := range v.keptForHolders() {
		if got[resource] == "0" {
			delete(got, resource)
		}
	}
	for resource := range v.lost.resources {
		// The kubelet never again writes one that has not been registered since, and nodefit cannot tell it from another plugin's.
		if _, served := want[resource]; !served && !v.kubelet.resources[resource] {
			delete(got, resource)
		}
	}
	for resource, record := range records {
		capacity := v.node.Status.Capacity[corev1.ResourceName(resource)]
		if !record.Until.IsZero() && got[resource] == "0" && (record.Until.After(time.Now()) || !capacity.IsZero()) {
			delete(got, resource)
		}
	}
	return differ("allocatable devices", want, got)
}

// checkReport compares NodeDevices with the hardware and with the kubelet's checkpoint.
func (v *view) checkReport() error {
	status := v.report.Status
	if !status.HoldersKnown || len(status.Refusals)+len(status.Retired) > 0 {
		return fmt.Errorf("NodeDevices has holdersKnown %t, refusals %v and retired %v", status.HoldersKnown, status.Refusals, status.Retired)
	}
	var errs []error
	healthy := map[string][]string{}
	for _, resource := range status.Resources {
		healthy[resource.Name] = nil
		for _, device := range resource.Devices {
			if device.Healthy {
				healthy[resource.Name] = append(healthy[resource.Name], device.ID)
			}
			var holders []string
			for _, h := range device.Holders {
				holders = append(holders, h.Pod)
				if h.Broken != nil && h.Broken.Reason != v1alpha1.NeverStarted {
					errs = append(errs, fmt.Errorf("%s is reported as broken: %s", h.Pod, h.Broken.Message))
				}
			}
			g := grant{resource.Name, device.ID}
			errs = append(errs, differ("the holders of "+g.String(), v.holdersOf(g), holders))
		}
	}
	for _, problem := range status.Problems {
		if strings.Contains(problem.Reason, stateDir) || strings.Contains(problem.Reason, cdiDir) { // The fake host lacks some feature sources.
			errs = append(errs, fmt.Errorf("NodeDevices has the problem %v", problem))
		}
	}
	return errors.Join(append(errs, differ("healthy devices", v.healthy(), healthy))...)
}

// numberOf returns a stick's device number as stat prints it, or "" if it is not plugged in.
func (v *view) numberOf(which stick) string {
	if which == noStick {
		return ""
	}
	if want, _ := v.history.due(which, time.Now()); want.File != nil {
		return fmt.Sprintf("%x:%x", major, *want.File)
	}
	return ""
}

// checkLinks follows each link as the container runtime would. It must lead to the hardware that its device is named after,
// and that device must be offered or held. Each device that is offered without CDI must have a link.
func (v *view) checkLinks() error {
	offered, missing := map[grant]bool{{resourcePrefix + v.sharedPolicy(), sharedFile}: true}, map[grant]bool{}
	for which := range stick(sticks) {
		if p := v.poolOf(which); p != nil && v.plugged[which] != nil {
			g := grant{resourcePrefix + p.resource(), p.idOf(which)}
			offered[g] = true
			if p.links {
				missing[g] = true
			}
		}
	}
	out, err := v.shell(`test -e "$1" || exit 0; cd "$1"; for f in $(find * ! -type d); do echo "$f" "$(stat -L -c %t:%T "$f")"; done`, stateDir+"/links")
	if err != nil {
		return err
	}
	var errs []error
	for line := range strings.Lines(out) {
		link, found, _ := strings.Cut(strings.TrimSpace(line), " ")
		resource, escaped := path.Split(path.Dir(link))
		id, err := url.PathUnescape(escaped)
		g := grant{path.Clean(resource), id}
		delete(missing, g)
		errs = append(errs, err, differ("the number behind "+link, v.numberOf(g.stick()), found))
		if !offered[g] && len(v.holdersOf(g)) == 0 {
			errs = append(errs, fmt.Errorf("the link %s is left over", link))
		}
	}
	for g := range missing {
		errs = append(errs, fmt.Errorf("%v has no link", g))
	}
	return errors.Join(errs...)
}

// checkSpecs follows the path in each CDI spec. Each must be accounted for by a pod that holds that hardware, and could restart with it.
func (v *view) checkSpecs() error {
	holders := map[string]int{}
	for _, g := range v.grants {
		if n := v.numberOf(g.stick()); n != "" && !g.forgotten {
			holders[n]++
		}
	}
	out, err := v.shell(`for f in $(find "$1"/ -name '*.json'); do
	echo "$f" "$(stat -L -c %t:%T "$(grep -o '"hostPath":"[^"]*' "$f" | head -1 | cut -d '"' -f 4)")"
done`, cdiDir)
	errs := []error{err}
	for line := range strings.Lines(out) {
		spec, found, _ := strings.Cut(strings.TrimSpace(line), " ")
		if holders[found]--; holders[found] < 0 {
			errs = append(errs, fmt.Errorf("the CDI spec %s, which leads to the number %q, is left over", spec, found))
		}
	}
	return errors.Join(errs...)
}

// checkSockets looks for the sockets of earlier sessions.
func (v *view) checkSockets() error {
	sockets, err := v.shell(`find "$1" -name 'nodefit-*'`, devicePluginDir)
	drivers, driversErr := v.shell(`find "$1"/plugins_registry -type s`, kubeletDir)
	if len(strings.Fields(sockets)) != len(v.available(false))+len(v.keptForHolders()) {
		err = errors.Join(err, fmt.Errorf("the device plugins' sockets are:\n%s", sockets))
	}
	return errors.Join(err, driversErr, differ("the number of DRA sockets", 1, len(strings.Fields(drivers))))
}
