package adopt

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

func read(t *testing.T, manifest string) []*Workload {
	t.Helper()
	documents, err := yamlfile.Parse("f", []byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	workloads, _, err := Read(documents)
	if err != nil {
		t.Fatal(err)
	}
	return workloads
}

// flow returns a value on one line, without quotes.
func flow[T any](value T) string {
	data, _ := json.Marshal(value)
	return strings.NewReplacer(`":`, ": ", `"`, "", ",", ", ").Replace(string(data))
}

func podOf(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {" + spec + "}}"
}

func policiesOf(a *Adopter) string {
	var all []string
	for _, p := range a.Policies {
		all = append(all, p.Name+" "+flow(p.Spec))
	}
	return strings.Join(all, "\n")
}

func TestPods(t *testing.T) {
	const root = "securityContext: {privileged: true}"
	for name, test := range map[string]struct{ spec, policies, want, note string }{
		"a stick, udev, and volumes that are no devices": {
			spec: `containers: [{name: c, securityContext: {privileged: true, runAsUser: 7}, resources: {limits: {cpu: 1}}, volumeMounts: [{name: usb, mountPath: /dev/z/},
			  {name: udev, mountPath: /run/udev}, {name: shm, mountPath: /dev/shm}, {name: dbus, mountPath: /run/dbus}]}],
			  volumes: [{name: usb, hostPath: {path: /dev/zigbee}}, {name: udev, hostPath: {path: /run/udev/}}, {name: shm, hostPath: {path: /dev/shm}},
			  {name: dbus, hostPath: {path: /run/dbus}}, {name: unused, hostPath: {path: /dev/ttyS0}}, {name: s, secret: {defaultMode: 0400}}]`,
			policies: "app-usb {devices: [{paths: [{path: /dev/zigbee, containerPath: /dev/z}]}], udev: true}",
			want: "{containers: [{name: c, resources: {limits: {cpu: 1, nodefit.io/app-usb: 1}}, securityContext: {runAsUser: 7}, " +
				"volumeMounts: [{mountPath: /dev/shm, name: shm}, {mountPath: /run/dbus, name: dbus}]}], " +
				"volumes: [{hostPath: {path: /dev/shm}, name: shm}, {hostPath: {path: /run/dbus}, name: dbus}, {name: s, secret: {defaultMode: 256}}]}",
			note: "keeps its mount of /run/dbus",
		},
		"subPath": {
			spec: `containers: [{name: c, env: [{name: V, value: video0}], volumeMounts: [{name: d, subPath: net/tun, mountPath: /dev/net/tun}, {name: d, subPathExpr: $(V), mountPath: /cam},
			  {name: d, subPath: shm, mountPath: /s}]}], volumes: [{name: d, hostPath: {path: /dev}}]`,
			policies: "app-tun {devices: [{paths: [{path: /dev/net/tun}]}], shares: 100}\napp-cam {devices: [{paths: [{path: /dev/video0, containerPath: /cam}]}]}",
			want: "{containers: [{env: [{name: V, value: video0}], name: c, resources: {limits: {nodefit.io/app-cam: 1, nodefit.io/app-tun: 1}}, " +
				"volumeMounts: [{mountPath: /s, name: d, subPath: shm}]}], volumes: [{hostPath: {path: /dev}, name: d}]}",
		},
		"an init container passes its device on, and a sidecar does not": {
			spec: `initContainers: [{name: sysctl, ` + root + `}, {name: flash, volumeMounts: [{name: a, mountPath: /dev/a}]}, {name: side, restartPolicy: Always, volumeMounts: [{name: b, mountPath: /dev/x}]}],
			  containers: [{name: c, volumeMounts: [{name: a, mountPath: /dev/a}, {name: b, mountPath: /dev/b}]}], volumes: [{name: a, hostPath: {path: /dev/a}}, {name: b, hostPath: {path: /dev/b}}]`,
			policies: "app-a {devices: [{paths: [{path: /dev/a}]}]}\napp-b {devices: [{paths: [{path: /dev/b, containerPath: /dev/x}, {path: /dev/b}]}], shares: 2}",
			want: "{containers: [{name: c, resources: {limits: {nodefit.io/app-a: 1, nodefit.io/app-b: 1}}}], initContainers: [{name: sysctl, " + root + "}, " +
				"{name: flash, resources: {limits: {nodefit.io/app-a: 1}}}, {name: side, resources: {limits: {nodefit.io/app-b: 1}}, restartPolicy: Always}]}",
			note: "container sysctl stays privileged",
		},
		"devices that are only named": {
			spec: `nodeSelector: {room: attic, device.nodefit.io/x: "true"}, containers: [{name: c, ` + root + `,
			  args: ["--port=serial:///dev/ttyACM0 2>/dev/null /dev/video$N http://h/dev/x /dev/fuse"]}]`,
			policies: "app-ttyacm0 {nodeSelector: {matchLabels: {room: attic}}, devices: [{paths: [{path: /dev/ttyACM0}]}]}\n" +
				"app-fuse {nodeSelector: {matchLabels: {room: attic}}, devices: [{paths: [{path: /dev/fuse}]}], shares: 100}",
			note: "may need the capability SYS_ADMIN with /dev/fuse",
		},
		"a directory of links, with one of them named": {
			spec:     `containers: [{name: c, args: [/links/usb-a], volumeMounts: [{name: s, mountPath: /links}]}], volumes: [{name: s, hostPath: {path: /dev/serial/by-id/}}]`,
			policies: "app-s {devices: [{paths: [{path: /dev/serial/by-id, containerPath: /links}]}], shares: 100, allocation: All, udev: true}",
		},
		"a name that looks like a glob": {
			spec:     `containers: [{name: c, volumeMounts: [{name: s, mountPath: /dev/s}]}], volumes: [{name: s, hostPath: {path: "/run/x[1]", type: CharDevice}}]`,
			policies: `app-s {devices: [{paths: [{path: /run/x\\[1], containerPath: /dev/s}]}]}`,
		},
		"a device that is typed as a file, and an empty value": {
			spec: `containers: [{name: c, volumeMounts: [{name: s, mountPath: /dev/s}, {name: f, mountPath: /f}]}],
			  volumes: [{name: s, hostPath: {path: /dev/s, type: File}}, {name: f, hostPath: {path: /f, type: File}}, {name: e, emptyDir: }]`,
			policies: "app-s {devices: [{paths: [{path: /dev/s}]}]}",
			want: "{containers: [{name: c, resources: {limits: {nodefit.io/app-s: 1}}, volumeMounts: [{mountPath: /f, name: f}]}], " +
				"volumes: [{hostPath: {path: /f, type: File}, name: f}, {emptyDir: null, name: e}]}",
		},
		"a storage driver": {
			spec: `containers: [{name: c, ` + root + `, volumeMounts: [{name: d, mountPath: /dev}, {name: k, mountPath: /k, mountPropagation: Bidirectional}]}],
			  volumes: [{name: d, hostPath: {path: /dev}}, {name: k, hostPath: {path: /var/lib/kubelet}}]`,
			note: "container c is left as it is",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var a Adopter
			got, err := a.Adopt(read(t, podOf(test.spec))[0], Placement{})
			if err != nil {
				t.Fatal(err)
			}
			if policiesOf(&a) != test.policies || (got.Object == nil) != (test.policies == "") {
				t.Fatalf("the policies are\n%s\nwant\n%s", policiesOf(&a), test.policies)
			}
			if test.want != "" && flow(got.Object.Object["spec"]) != test.want {
				t.Errorf("the spec is\n%s\nwant\n%s", flow(got.Object.Object["spec"]), test.want)
			}
			if notes := strings.Join(got.Notes, "\n"); !strings.Contains(notes, test.note) {
				t.Errorf("the notes lack %q:\n%s", test.note, notes)
			}
		})
	}
}

func mounting(hostPath, mount string) string {
	return fmt.Sprintf("containers: [{name: c, volumeMounts: [{name: v, %s}]}], volumes: [{name: v, hostPath: {path: %s}}]", mount, hostPath)
}

func TestANodeNameGivesWayToTheScheduler(t *testing.T) {
	const onNode = "matchFields: [{key: metadata.name, operator: In, values: [n1]}]"
	const inZone = "matchExpressions: [{key: zone, operator: Exists}]"
	affinity := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}, "
	}
	for given, want := range map[string]string{
		"": affinity("{" + onNode + "}"),
		affinity("{" + inZone + "}, {" + inZone + "}"): affinity("{" + inZone + ", " + onNode + "}, {" + inZone + ", " + onNode + "}"),
	} {
		got, err := new(Adopter).Adopt(read(t, podOf(given+"nodeName: n1, tolerations: [{key: k}], "+mounting("/dev/a", "mountPath: /d")))[0], Placement{})
		if err != nil {
			t.Fatal(err)
		}
		want = "{" + want + "containers: [{name: c, resources: {limits: {nodefit.io/app-v: 1}}}], tolerations: [{key: k}, {effect: NoSchedule, operator: Exists}]}"
		if spec := flow(got.Object.Object["spec"]); spec != want {
			t.Errorf("the spec is\n%s\nwant\n%s", spec, want)
		}
	}
}

func TestAllOfDevElsewhere(t *testing.T) {
	var a Adopter
	spec := strings.Replace(mounting("/dev", "mountPath: /host/dev"), "name: c,", "name: c, args: [/host/dev/sdb, /host/dev/ttyUSB0],", 1)
	if _, err := a.Adopt(read(t, podOf(spec))[0], Placement{}); err != nil || len(a.Policies) != 2 {
		t.Fatalf("got %v and\n%s", err, policiesOf(&a))
	}
	for _, want := range []string{
		"{path: /dev/sdb, containerPath: /host/dev/sdb}", "{path: /dev/ttyUSB*, containerPath: /host/dev/}", "{path: /dev/dri/renderD*, containerPath: /host/dev/dri/}",
		"{path: /dev/bus/usb, containerPath: /host/dev/bus/usb}", "{path: /dev/serial, containerPath: /host/dev/serial}",
	} {
		if !strings.Contains(policiesOf(&a), want) {
			t.Errorf("%s is not in\n%s", want, policiesOf(&a))
		}
	}
}

func TestWhatCannotBeAdopted(t *testing.T) {
	for spec, want := range map[string]string{
		mounting("/dev/disk/by-id", "mountPath: /disks"):     "no policy gives all of a host's disks",
		mounting("/dev", "mountPath: /d, subPathExpr: $(X)"): "whose variable has no value",
	} {
		if _, err := new(Adopter).Adopt(read(t, podOf(spec))[0], Placement{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	args := ""
	for n := range maxPaths + 1 {
		args += fmt.Sprintf("/dev/ttyS%d ", n)
	}
	if _, err := NewProbe(read(t, podOf("containers: [{name: c, securityContext: {privileged: true}, args: ["+args+"]}]"))[0]); err == nil {
		t.Error("there is no limit on paths")
	}
}

func TestKindsAndStrategies(t *testing.T) {
	const stick, gpu = "/dev/ttyUSB0", "/dev/dri"
	for _, test := range []struct{ kind, spec, hostPath, want string }{
		{"apps/v1, kind: Deployment", "{%s}", stick, "strategy: {rollingUpdate: null, type: Recreate}"},
		{"apps/v1, kind: Deployment", "{%s}", gpu, "spec: {template:"},
		{"apps/v1, kind: Deployment", "{replicas: 4, %s}", stick, "spec: {replicas: 4, template:"},
		{"apps/v1, kind: Deployment", "{strategy: {rollingUpdate: {maxUnavailable: 1}}, %s}", stick, "strategy: {rollingUpdate: {maxUnavailable: 1}}"},
		{"apps/v1, kind: DaemonSet", "{updateStrategy: {rollingUpdate: {maxSurge: 10%%, maxUnavailable: 0}}, %s}", stick, "{maxSurge: 0, maxUnavailable: 10%}"},
		{"apps/v1, kind: DaemonSet", "{updateStrategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}, %s}", stick, "{maxSurge: 0, maxUnavailable: 2}"},
		{"apps/v1, kind: StatefulSet", "{%s}", stick, "spec: {template:"},
		{"apps/v1, kind: ReplicaSet", "{%s}", stick, "spec: {template:"},
		{"v1, kind: ReplicationController", "{%s}", stick, "spec: {template:"},
		{"batch/v1, kind: Job", "{selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}}, %s}", stick, "spec: {template:"},
		{"batch/v1, kind: CronJob", "{jobTemplate: {spec: {%s}}}", stick, "spec: {jobTemplate:"},
	} {
		spec := fmt.Sprintf(test.spec, "template: {spec: {"+mounting(test.hostPath, "mountPath: /d")+"}}")
		got, err := new(Adopter).Adopt(read(t, "{apiVersion: "+test.kind+", metadata: {name: app, uid: u}, status: {}, spec: "+spec+"}")[0], Placement{})
		if err != nil {
			t.Fatal(err)
		}
		object := flow(got.Object.Object)
		for _, want := range []string{test.want, "metadata: {name: app}", "spec: {containers: [{name: c, resources: {limits: {nodefit.io/app-v: 1}}}]}"} {
			if !strings.Contains(object, want) {
				t.Errorf("%s\nlacks %s", object, want)
			}
		}
	}
}

func TestWorkloadsShareAPolicyAndTakeNoName(t *testing.T) {
	taken := &v1alpha1.DevicePolicy{}
	taken.Name = "app-v"
	a := Adopter{Existing: []*v1alpha1.DevicePolicy{taken}}
	for _, hostPath := range []string{"/dev/a", "/dev/a", "/dev/b"} {
		if _, err := a.Adopt(read(t, podOf(mounting(hostPath, "mountPath: "+hostPath)))[0], Placement{}); err != nil {
			t.Fatal(err)
		}
	}
	if got := policiesOf(&a); got != "app-v-2 {devices: [{paths: [{path: /dev/a}]}], shares: 2}\napp-v-3 {devices: [{paths: [{path: /dev/b}]}]}" {
		t.Errorf("the policies are\n%s", got)
	}
}

func TestHardwareThatIsServed(t *testing.T) {
	serving := func(containerPath string, holders ...v1alpha1.Holder) v1alpha1.Resource {
		file := v1alpha1.DeviceNode{HostPath: "/dev/a", ContainerPath: containerPath}
		return v1alpha1.Resource{Name: "x.io/theirs", Policy: "theirs", Devices: []v1alpha1.Device{{ID: "a", Shares: 1, Nodes: []v1alpha1.DeviceNode{file}, Holders: holders}}}
	}
	adopt := func(served v1alpha1.Resource, elsewhere ...v1alpha1.Resource) (*Adopter, *Adoption, error) {
		node := &corev1.Node{}
		node.Name, node.Labels = "n", map[string]string{corev1.LabelHostname: "n"}
		host := &Host{Node: node, resources: []v1alpha1.Resource{served}, paths: map[string]target{"/dev/a": {files: []string{"/dev/a"}}}}
		a := &Adopter{}
		got, err := a.Adopt(read(t, podOf(mounting("/dev/a", "mountPath: /d")))[0], Placement{Hosts: []*Host{host}, Runs: true, Elsewhere: elsewhere})
		return a, got, err
	}
	if _, _, err := adopt(serving("/d", v1alpha1.Holder{Namespace: "ns", Pod: "p", Shares: 1})); err == nil || !strings.Contains(err.Error(), "pod ns/p holds /dev/a") {
		t.Errorf("held hardware gives %v", err)
	}
	if a, _, err := adopt(serving("/d")); err != nil || len(a.Policies) > 0 {
		t.Errorf("free hardware gives %v and %s", err, policiesOf(a))
	}
	all := serving("/d", v1alpha1.Holder{Namespace: "ns", Pod: "p", Shares: 1})
	all.Devices[0].ID = "all"
	if _, got, err := adopt(all); err != nil || !strings.Contains(strings.Join(got.Notes, "\n"), "pod ns/p has /dev/a through the policy theirs: restart it") {
		t.Errorf("hardware that the holder of all has gives %v and %+v", err, got)
	}
	// The pod could get another node's device of that resource.
	a, got, err := adopt(serving("/d"), serving("/d"))
	if err != nil || !strings.Contains(policiesOf(a), "priority: 1") {
		t.Fatalf("a pool gives %v and %s", err, policiesOf(a))
	}

	answer := func(devices ...v1alpha1.Device) preview.Answer {
		return preview.Answer{PreviewAnswer: v1alpha1.PreviewAnswer{Resources: []v1alpha1.Resource{{Name: "nodefit.io/app-v", Devices: devices, Notes: []string{"why"}}}}}
	}
	if err := got.Check("n", answer()); err == nil || !strings.HasSuffix(err.Error(), "would have no device on n: why") {
		t.Errorf("a policy with no device gives %v", err)
	}
	if err := got.Check("n", answer(v1alpha1.Device{ID: "a", Reason: "ill"})); err != nil || !slices.Contains(got.Notes, "the pod will wait on n while a is unhealthy: ill") {
		t.Errorf("an unhealthy device gives %v and %q", err, got.Notes)
	}
}
