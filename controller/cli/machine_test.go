package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/controller/companion"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
)

// machine is a made-up node's kubelet and container runtime.
type machine struct {
	*stubkubelet.Kubelet
	runtime *hubRuntime
}

// startMachine runs a Node's plugin and companion on a made-up host until the test ends. Its runtime
// has one pod, default/hub, to which the kubelet's checkpoint may give devices.
func startMachine(r *rig.Rig, name string, host *fakehost.Host) machine {
	r.Helper()
	dir, err := os.MkdirTemp("", "cli") // A test's own directory is too long for sockets.
	r.Must(err)
	r.Cleanup(func() { r.Must(os.RemoveAll(dir)) })
	kubelet := stubkubelet.New(dir)
	r.Must(kubelet.Start())
	r.Cleanup(kubelet.Stop)
	runtime := serveRuntime(r, filepath.Join(dir, "cri.sock"))
	shared := []string{"--state-dir=" + filepath.Join(dir, "state"), "--log-level=warn"}

	own := []string{"--device-plugin-dir=" + dir, "--kubelet-root-dir=" + dir, "--host-root=" + host.Root, "--runtime-root=" + dir, "--runtime-socket=/cri.sock", "--live=false"}
	plugin := exec.CommandContext(r.Context(), testenv.Binary(r, "nodefit-plugin"), append(own, shared...)...)
	plugin.Stderr = r.Output()
	r.Must(plugin.Start())
	r.Cleanup(func() { _ = plugin.Wait() }) // It was killed.

	ctx, stop := context.WithCancel(r.Context())
	done := make(chan error)
	go func() {
		done <- companion.Run(ctx, append(shared, "--node-name="+name, "--kubeconfig="+r.Server.Kubeconfig, "--topology=false"), io.Discard, r.Output())
	}()
	r.Cleanup(func() {
		stop()
		r.Must(<-done)
	})
	return machine{kubelet, runtime}
}

// hubRuntime has the sandbox of the one pod in the stub kubelet's checkpoint.
type hubRuntime struct {
	runtimev1.UnimplementedRuntimeServiceServer
	// started is true once its container runs, with /dev/ttyUSB0.
	started latest.Value[bool]
}

func (*hubRuntime) Version(context.Context, *runtimev1.VersionRequest) (*runtimev1.VersionResponse, error) {
	return &runtimev1.VersionResponse{RuntimeName: "containerd", RuntimeVersion: "2.1.0"}, nil
}

func (*hubRuntime) Status(context.Context, *runtimev1.StatusRequest) (*runtimev1.StatusResponse, error) {
	return &runtimev1.StatusResponse{Info: map[string]string{"config": `{"enableCDI": false}`}}, nil
}

func (h *hubRuntime) GetContainerEvents(_ *runtimev1.GetEventsRequest, stream runtimev1.RuntimeService_GetContainerEventsServer) error {
	for {
		_, changed := h.started.Get()
		if err := stream.Send(&runtimev1.ContainerEventResponse{}); err != nil {
			return err
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		}
	}
}

func (*hubRuntime) ListPodSandbox(context.Context, *runtimev1.ListPodSandboxRequest) (*runtimev1.ListPodSandboxResponse, error) {
	hub := &runtimev1.PodSandboxMetadata{Uid: "pod", Namespace: "default", Name: "hub"}
	return &runtimev1.ListPodSandboxResponse{Items: []*runtimev1.PodSandbox{{Id: "hub", Metadata: hub, State: runtimev1.PodSandboxState_SANDBOX_READY}}}, nil
}

func (h *hubRuntime) ListContainers(context.Context, *runtimev1.ListContainersRequest) (*runtimev1.ListContainersResponse, error) {
	if started, _ := h.started.Get(); !started {
		return &runtimev1.ListContainersResponse{}, nil
	}
	return &runtimev1.ListContainersResponse{Containers: []*runtimev1.Container{{
		Id: "c", PodSandboxId: "hub", Metadata: &runtimev1.ContainerMetadata{Name: "container"}, State: runtimev1.ContainerState_CONTAINER_RUNNING,
		Labels: map[string]string{"io.kubernetes.pod.uid": "pod"},
	}}}, nil
}

func (*hubRuntime) ContainerStatus(context.Context, *runtimev1.ContainerStatusRequest) (*runtimev1.ContainerStatusResponse, error) {
	const info = `{"runtimeSpec": {"linux": {"devices": [{"path": "/dev/ttyUSB0", "type": "c", "major": 188, "minor": 0}]}}}`
	return &runtimev1.ContainerStatusResponse{Info: map[string]string{"info": info}}, nil
}

func serveRuntime(r *rig.Rig, socket string) *hubRuntime {
	listener, err := new(net.ListenConfig).Listen(r.Context(), "unix", socket)
	r.Must(err)
	server, runtime := grpc.NewServer(), &hubRuntime{}
	runtimev1.RegisterRuntimeServiceServer(server, runtime)
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(server.Stop)
	return runtime
}

// columns returns the output as [result.prints] takes it.
func (r result) columns() string { return strings.TrimSpace(padding.ReplaceAllString(r.stdout, " | ")) }

// awaitOutput waits until a command line prints just this.
func awaitOutput(r *rig.Rig, line, want string) {
	r.Helper()
	rig.Await(r, strings.TrimSpace(want), func() string { return on(r, line).columns() })
}

// jsonOf returns what a command line prints with -o json, whether or not it fails.
func jsonOf[T any](r *rig.Rig, line string) (value T) {
	r.Helper()
	result := on(r, line+" -o json")
	if err := json.Unmarshal([]byte(result.stdout), &value); err != nil {
		r.Fatalf("%s: %v, after %v", line, err, result.err)
	}
	return value
}

// warns checks all that it wrote to standard error.
func (r result) warns(want string) {
	r.Helper()
	if got := strings.TrimSpace(r.stderr); got != strings.TrimSpace(want) {
		r.Errorf("standard error has\n%s\nwant\n%s", got, want)
	}
}

// setController stands for the chart's Deployment, with a config file and flags.
func setController(r *rig.Rig, replicas, config, flags string) {
	r.Helper()
	const labels = "{app.kubernetes.io/name: nodefit, app.kubernetes.io/component: controller}"
	r.ApplyYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: nodefit, name: c}, data: {config.yaml: "` + config + `"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: nodefit, name: c, labels: ` + labels + `}, spec: {replicas: ` + replicas + `,
  selector: {matchLabels: ` + labels + `}, template: {metadata: {labels: ` + labels + `}, spec: {containers: [{name: c, image: i, args: [` + flags + `]}]}}}}`)
}
