package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/nodefit/nodefit/controller/companion"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/mocks/stubruntime"
)

// machine is a made-up node's kubelet and container runtime.
type machine struct {
	*stubkubelet.Kubelet
	runtime *stubruntime.Runtime
}

// startMachine runs a Node's plugin and companion on a made-up host until the test ends.
func startMachine(r *rig.Rig, name string, host *fakehost.Host) machine {
	r.Helper()
	dir, err := os.MkdirTemp("", "cli") // A test's own directory is too long for sockets.
	r.Must(err)
	r.Cleanup(func() { r.Must(os.RemoveAll(dir)) })
	kubelet := stubkubelet.New(dir)
	r.Must(kubelet.Start())
	r.Cleanup(kubelet.Stop)
	product := stubruntime.Containerd2()
	product.Config = stubruntime.Containerd1().Config // It has CDI off.
	runtime := stubruntime.New(filepath.Join(dir, "cri.sock"), product)
	r.Must(runtime.Start())
	r.Cleanup(runtime.Stop)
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
