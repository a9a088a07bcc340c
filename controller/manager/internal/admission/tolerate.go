package admission

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/kubename"
)

// Tolerate returns the Mutator that gives a pod a toleration for each DevicePolicy's resource that it requests. A node can then be kept for
// the users of nodefit.io/gpu with the taint nodefit.io/gpu:NoSchedule. It acts only if tolerateResourceTaints is set.
func Tolerate(env loop.Env) Mutator { return tolerate{env} }

type tolerate struct{ env loop.Env }

func (tolerate) Name() string { return "tolerate" }

func (t tolerate) OnChange(changed func()) {
	t.env.Fleet.Policies.OnChange(func(fleet.Change[v1alpha1.DevicePolicy]) { changed() })
}

// Selections makes the API server call the webhook only for pods in which some container has a limit for one of the resources. The
// condition is in CEL.
func (t tolerate) Selections() []Selection {
	names := t.resources()
	if len(names) == 0 {
		return nil
	}
	for i, name := range names {
		names[i] = strconv.Quote(name)
	}
	return []Selection{{Name: "resources", Conditions: []registration.MatchCondition{{
		Name: "requests-a-device",
		Expression: fmt.Sprintf(`(object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))`+
			`.exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r in [%s]))`, strings.Join(names, ", ")),
	}}}}
}

func (t tolerate) Mutate(_ string, pod *corev1.Pod, edit *narrow.Edit) {
	ours := t.resources()
	for _, name := range narrow.LimitedResources(&pod.Spec) {
		if slices.Contains(ours, string(name)) {
			edit.Tolerate(corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
}

// resources returns the sorted names of the resources whose taints are tolerated.
func (t tolerate) resources() (names []string) {
	if !t.env.Config.Get().TolerateResourceTaints {
		return nil
	}
	for _, p := range t.env.Fleet.Policies.List() {
		if name := p.Spec.Resource(p.Name); kubename.IsResourceName(name) { // The cache has invalid policies too.
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
