package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

const (
	nodefitAPI  = "/apis/nodefit.io/v1alpha1/"
	podsPerNode = 10
)

// populate adds machines, each with a Node, both reports and pods, and the policies and rules that they follow.
func (s *standIn) populate(size, pods int) {
	for i := range size {
		node, report := machineNode(i), machineReport(i)
		node.UID, report.UID, report.Namespace = types.UID("node-"+node.Name), types.UID("features-"+node.Name), "default"
		node.Status.Capacity["nodefit.io/gpu"] = resource.MustParse("8")
		node.Status.Allocatable = node.Status.Capacity
		s.nodes.put(node)
		s.features.put(report)
		s.devices.put(machineDevices(i))
		for j := range pods {
			s.pods.put(machinePod(i, j))
		}
	}
	s.real.addRules("first", firstRules)
	for _, name := range []string{"gpu", "vf", "serial"} {
		s.create(nodefitAPI+"devicepolicies", policyNamed(name))
	}
}

func policyNamed(name string) string {
	return `{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: ` + name + `}, spec: {devices: [{usb: {vendors: [10c4]}}]}}`
}

// create sends YAML to the real API server.
func (s *standIn) create(path, object string) {
	s.Helper()
	must(s.B, s.real.client.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeYAML).
		SetHeader("Accept", runtime.ContentTypeJSON).Body([]byte(object)).Do(s.Context()).Error())
}

// follow calls changed for each new version of one of our kinds, in place of the machines' companions.
func follow[O any](s *standIn, resource string, changed func(*O)) {
	s.Helper()
	body, err := s.real.client.RESTClient().Get().AbsPath(nodefitAPI+resource).Param("watch", "true").
		SetHeader("Accept", runtime.ContentTypeJSON).Stream(s.Context())
	must(s.B, err)
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		defer body.Close()
		events := json.NewDecoder(body)
		for {
			var event struct {
				Type   watch.EventType `json:"type"`
				Object O               `json:"object"`
			}
			if events.Decode(&event) != nil {
				return
			}
			if event.Type != watch.Deleted {
				changed(&event.Object)
			}
		}
	})
}

// hardwareKinds is what each machine has. No policy serves the last.
var hardwareKinds = []struct {
	policy, title string
	count         int
}{
	{"gpu", "Example Accelerator 80GB", 8},
	{"vf", "Ethernet Virtual Function 700 Series", 8},
	{"serial", "CP2102 USB to UART Bridge", 2},
	{"", "NVMe SSD Controller", 12},
}

// machineDevices returns a NodeDevices with 30 pieces of hardware, of which policies serve 18 and pods hold 6.
func machineDevices(i int) *v1alpha1.NodeDevices {
	name, own := machineName(i), rand.New(rand.NewPCG(uint64(i), 1))
	report := &v1alpha1.NodeDevices{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("devices-" + name)}}
	status := &report.Status
	status.HoldersKnown, status.Devices, status.Healthy = true, 18, 18
	for kind, k := range hardwareKinds {
		served := v1alpha1.Resource{Name: "nodefit.io/" + k.policy, Policy: k.policy, Generation: 1, Registered: true}
		for j := range k.count {
			place, file := fmt.Sprintf("0000:%02x:%02x.0", 0x41+kind, j), fmt.Sprintf("/dev/example%d-%d", kind, j)
			h := v1alpha1.Hardware{
				ID: "pci:" + place, Name: k.title, Bus: "pci", Place: place, Vendor: "8086", Product: fmt.Sprintf("%04x", 64*(i%models)+kind),
				Serial: fmt.Sprintf("%016x", own.Uint64()), Drivers: []string{"example"}, Files: []string{file},
			}
			if k.policy != "" {
				h.Devices = []v1alpha1.DeviceReference{{Resource: served.Name, ID: h.ID}}
				served.Devices = append(served.Devices, machineDevice(i, j, &h))
			}
			status.Hardware = append(status.Hardware, h)
		}
		if k.policy != "" {
			status.Resources = append(status.Resources, served)
		}
	}
	return report
}

// machineDevice returns the jth device of a resource. Pods hold the first two.
func machineDevice(machine, j int, h *v1alpha1.Hardware) v1alpha1.Device {
	file := h.Files[0]
	d := v1alpha1.Device{
		ID: h.ID, Name: h.Name, Hardware: []string{h.ID}, Healthy: true, Shares: 1, NUMA: []int32{int32(j % 2)},
		Nodes: []v1alpha1.DeviceNode{{HostPath: file, ContainerPath: file, Type: "c", Major: 226, Minor: int64(j), Group: 44, Mode: "0660"}},
	}
	if j < 2 {
		pod := podName(machine, j)
		d.Holders = []v1alpha1.Holder{{Namespace: "default", Pod: pod, PodUID: types.UID(pod), Container: "main", Shares: 1}}
	}
	return d
}

func podName(machine, j int) string { return fmt.Sprintf("app-%d-7d9f8b6c5d-%05d", j, machine) }

// machinePod returns a Deployment's running pod of about 5 KB. A machine's first two hold devices.
func machinePod(machine, j int) *corev1.Pod {
	name, now := podName(machine, j), metav1.Now()
	amounts := corev1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1Gi")}
	if j < 2 {
		amounts["nodefit.io/gpu"] = resource.MustParse("1")
	}
	main := corev1.Container{
		Name: "main", Image: "example.com/app:1.2.3", Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}, VolumeMounts: []corev1.VolumeMount{{Name: "settings", MountPath: "/etc/app"}},
	}
	for v := range 10 {
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", v), Value: name})
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: "default", UID: types.UID(name), Labels: map[string]string{"app": fmt.Sprint("app-", j), "pod-template-hash": "7d9f8b6c5d"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app-7d9f8b6c5d", UID: "owner", Controller: new(true)}},
		ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(`{"f:status":"` + strings.Repeat("x", 2500) + `"}`)}},
	}}
	pod.Spec = corev1.PodSpec{NodeName: machineName(machine), Containers: []corev1.Container{main}, Volumes: []corev1.Volume{{Name: "settings"}}}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(300))})
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, ContainerStatuses: []corev1.ContainerStatus{{
		Name: "main", Ready: true, Image: main.Image, ImageID: fmt.Sprintf("example.com/app@sha256:%064x", j), ContainerID: fmt.Sprintf("containerd://%064x", machine),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}, Resources: &main.Resources,
	}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	return pod
}
