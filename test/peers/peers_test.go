// Package peers runs nodefit beside other projects' real programs. $NODEFIT_PEERS names a directory with:
//
//	prometheus
//	kubernetes-1.30/       kube-apiserver, kube-controller-manager, kube-scheduler, kubelet and kubectl
//	multus, sriov          the CNI plugins, built static; Multus is the thin one
//	source-controller, helm-controller, kustomize-controller
//	flux-crds/             the files in config/crd/bases of those three
//
// They run in the test cluster's network, or in its guest, and reach nothing else. Flux's test also needs git.
//
// Multus gives the API server 250 ms to send a pod, which the emulated guest misses on a busy machine. If pods fail with
// "error waiting for pod", build it with a longer shortPollDuration.
package peers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// zigbee is the resource of deployment/examples/zigbee.yaml.
const zigbee = "nodefit.io/zigbee"

// peer returns the path of a file in $NODEFIT_PEERS, and fails the test if there is none.
func peer(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("NODEFIT_PEERS")
	if dir == "" {
		t.Skip("run make test-peers PEERS=dir")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("PEERS lacks %s: %v", name, err)
	}
	return path
}

// startPeer runs a program on the node. If the test fails, it shows the end of the program's output.
func startPeer(t *testing.T, c *cluster.Cluster, program string, args ...string) {
	t.Helper()
	testenv.Require(t, c.StartProgram(t.Context(), append([]string{program}, args...)...))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("--- %s\n%s", program, testenv.Tail(c.LogFile(cluster.Component(program)), 15))
		}
	})
}

// replace edits a text as its user would. It fails the test unless old is there just once.
func replace(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if n := strings.Count(text, old); n != 1 {
		t.Fatalf("%q is %d times in:\n%s", old, n, text)
	}
	return strings.Replace(text, old, replacement, 1)
}

func kubectl(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), args...)
	testenv.Require(t, err)
	return out
}

// awaitOutput waits until kubectl, with the arguments in command, prints want among other things.
func awaitOutput(t *testing.T, c *cluster.Cluster, command, want string) {
	t.Helper()
	testenv.Eventually(t, cluster.Timeout, func() error {
		out, err := c.Kubectl(t.Context(), strings.Fields(command)...)
		if err == nil && !strings.Contains(out, want) {
			return fmt.Errorf("kubectl %s does not print %q:\n%s", command, want, out)
		}
		return err
	})
}
