package shortage_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/shortage"
)

const (
	free      = "{id: f, shares: 1, healthy: true}"
	unplugged = "{id: u, name: Stick, shares: 1, gone: true}"
	cordoned  = "{id: c, shares: 1, cordoned: true}"
	tainted   = "spec: {taints: [{key: repair, effect: NoSchedule}]}"

	wantsOne = "containers: [{resources: {requests: {x.io/a: 1}}}]"

	noneFree   = "No node that this pod can use has 1 of x.io/a free: "
	allHeld    = "the devices that are in service are held by other pods."
	noHardware = "No node that this pod can use has the hardware for 1 of x.io/a."
)

func heldBy(namespace, pod string) string {
	return fmt.Sprintf("{id: h, shares: 1, healthy: true, holders: [{namespace: %s, pod: %s, shares: 1}]}", namespace, pod)
}

// parse takes the inside of a YAML map.
func parse[T any](t testing.TB, fields string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// machine has more fields of a Node, and the devices of x.io/a there. It has no report if it has no devices.
type machine struct {
	node, devices string
	dra           bool
}

// survey names the nodes n0, n1 and so on, and gives each its name as the label id.
func survey(t testing.TB, machines ...machine) *shortage.Survey {
	var nodes []shortage.Node
	for i, m := range machines {
		n := shortage.Node{State: node.NewState(parse[corev1.Node](t, fmt.Sprintf("metadata: {name: n%d, labels: {id: n%[1]d}}, %s", i, m.node)))}
		if m.devices != "" {
			n.Stocks = devices.NewStocks(parse[v1alpha1.NodeDevices](t,
				fmt.Sprintf("status: {holdersKnown: true, resources: [{name: x.io/a, registered: true, dra: %t, devices: [%s]}]}", m.dra, m.devices)))
		}
		nodes = append(nodes, n)
	}
	return shortage.NewSurvey(nodes, []*v1alpha1.DevicePolicy{
		parse[v1alpha1.DevicePolicy](t, "metadata: {name: a}, spec: {resourceName: x.io/a}"),
		parse[v1alpha1.DevicePolicy](t, "metadata: {name: b}, spec: {resourceName: x.io/b, api: DRA}"),
		parse[v1alpha1.DevicePolicy](t, "metadata: {name: sticks}"),
	})
}

// objects has the one claim and the one holder that exist in the namespace team.
type objects struct {
	claim  resourcev1.ResourceClaim
	holder corev1.Pod
}

func (o *objects) Claim(_, _ string) (shortage.Claim, error) { return shortage.NewClaim(&o.claim), nil }

func (o *objects) Revision(namespace, name string) (shortage.Revision, error) {
	if namespace != "team" || name != o.holder.Name {
		return shortage.Revision{}, nil
	}
	return shortage.RevisionOf(&o.holder), nil
}

func expect(t *testing.T, s *shortage.Survey, pod *corev1.Pod, read *objects, want string) {
	t.Helper()
	pod.Namespace = "team"
	if got, err := s.Why(shortage.NewPod(pod), read); err != nil || got != want {
		t.Errorf("got %v and %q, want %q", err, got, want)
	}
}

func TestCauses(t *testing.T) {
	held := heldBy("other", "secret")
	heldAndCordoned := strings.Replace(held, "healthy", "cordoned", 1)
	for name, c := range map[string]struct {
		machines  []machine
		pod, want string
	}{
		"no hardware": {[]machine{{}}, wantsOne, noHardware},
		"unplugged":   {[]machine{{}, {devices: unplugged}}, wantsOne, noneFree + "u (Stick) on n1 is unplugged."},
		"cordoned":    {[]machine{{devices: cordoned}}, wantsOne, noneFree + "c on n0 is cordoned."},
		"held":        {[]machine{{devices: held}}, wantsOne, noneFree + allHeld},
		"several":     {[]machine{{devices: held}, {devices: cordoned}}, wantsOne, noneFree + "c on n1 is cordoned; " + allHeld},
		"no policy": {
			[]machine{{devices: free}}, "containers: [{resources: {requests: {nodefit.io/typo: 1}}}]",
			"No DevicePolicy offers nodefit.io/typo.",
		},
		"a mistyped name": {
			[]machine{{devices: free}}, "containers: [{resources: {requests: {nodefit.io/stick: 1}}}]",
			`No DevicePolicy offers nodefit.io/stick; did you mean "sticks"?`,
		},
		"a reason that names a pod": {
			[]machine{{devices: "{id: d, shares: 1, reason: is in use by other/secret}"}}, wantsOne, noneFree + "d on n0 is unhealthy.",
		},
		"a cordoned device's holder uses up a free one": {[]machine{{devices: heldAndCordoned + "," + free}}, wantsOne, noneFree + "h on n0 is cordoned."},
		"but not under DRA":                             {[]machine{{devices: heldAndCordoned + "," + free, dra: true}}, wantsOne, ""},
		"more than any node has": {
			[]machine{{devices: free}, {devices: free}}, "containers: [{resources: {requests: {x.io/a: 2}}}]",
			"No node that this pod can use has the hardware for 2 of x.io/a.",
		},

		"one is free":               {[]machine{{devices: held}, {devices: free}}, wantsOne, ""},
		"another plugin has it too": {[]machine{{devices: held}, {node: "status: {allocatable: {x.io/a: 1}}"}}, wantsOne, ""},
		"another's resource":        {[]machine{{devices: held}}, "containers: [{resources: {requests: {y.io/gpu: 1}}}]", ""},

		"the selected node's is held": {[]machine{{devices: held}, {devices: free}}, "nodeSelector: {id: n0}, " + wantsOne, noneFree + allHeld},
		"the selected node has none": {
			[]machine{{}, {devices: free}}, "nodeSelector: {id: n0}, " + wantsOne,
			"No node that this pod selects has the hardware for 1 of x.io/a, although another node has.",
		},
		"affinity": {[]machine{{devices: cordoned}, {devices: free}}, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
		  nodeSelectorTerms: [{matchExpressions: [{key: id, operator: NotIn, values: [n1]}]}]}}}, ` + wantsOne, noneFree + "c on n0 is cordoned."},
		"no node is selected":    {[]machine{{devices: held}}, "nodeSelector: {id: none}, " + wantsOne, ""},
		"a taint is in the way":  {[]machine{{}, {node: tainted, devices: free}}, wantsOne, ""},
		"the taint is tolerated": {[]machine{{node: tainted, devices: held}}, "tolerations: [{operator: Exists}], " + wantsOne, noneFree + allHeld},
		"the rest are held":      {[]machine{{devices: held}, {node: tainted, devices: free}}, wantsOne, noneFree + allHeld},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, survey(t, c.machines...), parse[corev1.Pod](t, "spec: {"+c.pod+"}"), &objects{}, c.want)
		})
	}
}

func TestClaims(t *testing.T) {
	const exactly = "spec: {devices: {requests: [{exactly: {deviceClassName: %s}}]}}"
	const either = "spec: {devices: {requests: [{firstAvailable: [{deviceClassName: a.x.io}, {deviceClassName: %s}]}]}}"
	s := survey(t, machine{devices: heldBy("other", "secret"), dra: true})
	for claim, want := range map[string]string{
		fmt.Sprintf(exactly, "a.x.io"):                                noneFree + allHeld,
		fmt.Sprintf(exactly, "a.x.io") + ", status: {allocation: {}}": "",
		fmt.Sprintf(exactly, "a.x.io, adminAccess: true"):             "",
		fmt.Sprintf(exactly, "theirs"):                                "",
		fmt.Sprintf(either, "theirs"):                                 "",
		fmt.Sprintf(either, "b.x.io"):                                 noneFree + allHeld + " No node that this pod can use has the hardware for 1 of x.io/b.",
	} {
		pod := parse[corev1.Pod](t, "spec: {resourceClaims: [{resourceClaimName: c}]}")
		expect(t, s, pod, &objects{claim: *parse[resourcev1.ResourceClaim](t, claim)}, want)
	}
	expect(t, s, parse[corev1.Pod](t, "spec: {"+wantsOne+"}, status: {extendedResourceClaimStatus: {resourceClaimName: c}}"),
		&objects{claim: *parse[resourcev1.ResourceClaim](t, fmt.Sprintf(exactly, "a.x.io"))}, noneFree+allHeld)
}

// podOf returns a pod of a Deployment or a DaemonSet that was created in the given year.
func podOf(t testing.TB, kind, workload, hash string, year int) *corev1.Pod {
	owner, label := workload, "controller-revision-hash"
	if kind == "ReplicaSet" {
		owner, label = workload+"-"+hash, "pod-template-hash"
	}
	return parse[corev1.Pod](t, fmt.Sprintf(`metadata: {namespace: team, name: %.58sxxxxx, creationTimestamp: "%d-01-01T00:00:00Z", labels: {%s: %s},
	  ownerReferences: [{kind: %s, name: %s, controller: true}]}, spec: {%s}`, owner+"-", year, label, hash, kind, owner, wantsOne))
}

func TestPredecessors(t *testing.T) {
	const recreate, noSurge = "Set the Deployment's strategy to Recreate.", "Set the DaemonSet's maxSurge to 0."
	long := strings.Repeat("w", 63)
	leaving := podOf(t, "ReplicaSet", "app", "old", 2020)
	leaving.DeletionTimestamp = &leaving.CreationTimestamp
	for name, c := range map[string]struct {
		namespace              string
		holder                 *corev1.Pod
		kind, workload, remedy string
	}{
		"a Deployment":      {"team", podOf(t, "ReplicaSet", "app", "old", 2020), "ReplicaSet", "app", recreate},
		"a long name":       {"team", podOf(t, "ReplicaSet", long, "old", 2020), "ReplicaSet", long, recreate},
		"a DaemonSet":       {"team", podOf(t, "DaemonSet", "app", "old", 2020), "DaemonSet", "app", noSurge},
		"a sibling":         {"team", podOf(t, "ReplicaSet", "app", "new", 2020), "ReplicaSet", "app", ""},
		"a successor":       {"team", podOf(t, "ReplicaSet", "app", "next", 2022), "ReplicaSet", "app", ""},
		"a similar name":    {"team", podOf(t, "ReplicaSet", "app-two", "old", 2020), "ReplicaSet", "app", ""},
		"another namespace": {"other", podOf(t, "ReplicaSet", "app", "old", 2020), "ReplicaSet", "app", ""},
		"on its way out":    {"team", leaving, "ReplicaSet", "app", ""},
	} {
		t.Run(name, func(t *testing.T) {
			want := noneFree + allHeld
			if c.remedy != "" {
				want = "x.io/a is held by this pod's predecessor " + c.holder.Name + ", which a rolling update keeps until this pod is ready. " + c.remedy
			}
			holding, pod := machine{devices: heldBy(c.namespace, c.holder.Name)}, podOf(t, c.kind, c.workload, "new", 2021)
			expect(t, survey(t, holding), pod, &objects{holder: *c.holder}, want)
			expect(t, survey(t, holding, machine{devices: free}), pod, &objects{holder: *c.holder}, "")
			pod.Spec.NodeSelector = map[string]string{"id": "n1"}
			expect(t, survey(t, holding, machine{devices: cordoned}), pod, &objects{holder: *c.holder}, noneFree+"c on n1 is cordoned.")
		})
	}
}

// The API server cuts a pod's name short, so that some or all of its revision is not in it.
func TestAPredecessorIsFoundAmongManySiblingsWithLongNames(t *testing.T) {
	for _, length := range []int{46, 47, 50, 56, 57, 63} {
		workload := strings.Repeat("w", length)
		pod, old := podOf(t, "ReplicaSet", workload, "5555555555", 2021), podOf(t, "ReplicaSet", workload, "7777777777", 2020)
		machines := []machine{{devices: heldBy("team", old.Name)}}
		for i := range 20 {
			machines = append(machines, machine{devices: heldBy("team", fmt.Sprintf("%sb%04d", strings.TrimSuffix(pod.Name, "xxxxx"), i))})
		}
		expect(t, survey(t, machines...), pod, &objects{holder: *old}, "x.io/a is held by this pod's predecessor "+old.Name+
			", which a rolling update keeps until this pod is ready. Set the Deployment's strategy to Recreate.")
	}
}

// BenchmarkSurvey asks about 5,000 pods, each of its own Deployment, on 5,000 nodes whose devices are held.
func BenchmarkSurvey(b *testing.B) {
	const count = 5000
	for _, selectors := range []int{10, count} {
		var nodes []shortage.Node
		var pods []*shortage.Pod
		for i := range count {
			state := node.NewState(parse[corev1.Node](b, fmt.Sprintf("metadata: {name: n%d, labels: {pool: p%d}}", i, i%selectors)))
			nodes = append(nodes, shortage.Node{State: state, Stocks: []devices.Stock{
				{Resource: "x.io/a", Listed: 1, Usable: 1, Held: true, Holders: []string{fmt.Sprintf("team/app%d-old-xxxxx", i)}},
			}})
			pod := podOf(b, "ReplicaSet", fmt.Sprint("app", i), "new", 2021)
			pod.Spec.NodeSelector = map[string]string{"pool": fmt.Sprint("p", i%selectors)}
			pods = append(pods, shortage.NewPod(pod))
		}
		b.Run(fmt.Sprint(selectors, " selectors"), func(b *testing.B) {
			for b.Loop() {
				s, read := shortage.NewSurvey(nodes, nil), &objects{}
				for _, pod := range pods {
					if got, _ := s.Why(pod, read); got != noneFree+allHeld {
						b.Fatal(got)
					}
				}
			}
		})
	}
}
