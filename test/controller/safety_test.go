package controller

import (
	"errors"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const (
	gpuRule = `{name: gpu, matchFeatures: [{feature: vendor.gpu}],
  labels: {gpu: "true", example.com/model: "@vendor.gpu.model"}, annotations: {driver: "550"},
  extendedResources: {example.com/memory: 1Gi, slots: "4"},
  taints: [{key: example.com/z, value: gpu, effect: NoExecute}, {key: example.com/a, effect: NoSchedule}]}`

	// labelledByNFD is a Node as nfd-master leaves it for gpuRule, before the kubelet
	// has filled in allocatable.
	labelledByNFD = `
metadata:
  labels: {feature.node.kubernetes.io/gpu: "true", example.com/model: a100}
  annotations:
    feature.node.kubernetes.io/driver: "550"
    nfd.node.kubernetes.io/feature-labels: example.com/model,gpu
    nfd.node.kubernetes.io/feature-annotations: driver
    nfd.node.kubernetes.io/extended-resources: example.com/memory,slots
    nfd.node.kubernetes.io/taints: example.com/z=gpu:NoExecute,example.com/a:NoSchedule
spec:
  taints: [{key: example.com/a, effect: NoSchedule}, {key: example.com/z, value: gpu, effect: NoExecute}]
status:
  capacity: {cpu: "1", example.com/memory: "1073741824", feature.node.kubernetes.io/slots: "4"}
  allocatable: {cpu: "1"}`
)

// addGPUReports describes n1 in two reports. What gpuRule needs is in the one that is
// listed last, so acting on part of a list would strip the node.
func (c *cluster) addGPUReports() {
	c.Helper()
	c.putReport("n1", "n1", nfd.NodeFeatureSpec{})
	c.putReport("vendor", "n1", fromYAML[nfd.NodeFeatureSpec](c, `features: {attributes: {vendor.gpu: {elements: {model: a100}}}}`))
}

// untouched fails the test at any write to n1.
func (c *cluster) untouched(next interceptor) interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if writesNode(r) && strings.HasPrefix(r.URL.Path, nodes+"/n1") {
			c.Errorf("unwanted request: %s %s", r.Method, r.URL.Path)
		}
		next(w, r, server)
	}
}

func TestLabelledNodeIsLeftAlone(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*cluster)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			c.addNode("n1", labelledByNFD)
			c.addGPUReports()
			c.putRules("gpu", fromYAML[nfd.Rule](c, gpuRule))
			test(c)
		})
	}

	run("on take-over from NFD", func(c *cluster) {
		stop := c.start(c.untouched(passAll))
		c.settle("marker")
		stop()

		// It did take over: what NFD put there goes with the rule.
		c.start(passAll)
		c.delete(rules, "gpu")
		c.await("n1", contents{"resource cpu": "1"})
		if left := c.node("n1").Annotations; len(left) > 0 {
			c.Errorf("records are left: %v", left)
		}
	})
	run("when its reports are deleted", func(c *cluster) {
		c.start(c.untouched(passAll))
		c.settle("marker1")
		c.delete(reports, "n1")
		c.delete(reports, "vendor")
		c.settle("marker2")
	})
	for name, then := range map[string]http.HandlerFunc{"hangs": hang, "fails": fail, "expires": expire, "ends early": end} {
		run("when a paged list of reports "+name, func(c *cluster) { testPartOfAList(c, onePage, then) })
		run("when a streamed list of reports "+name, func(c *cluster) { testPartOfAList(c, oneEvent, then) })
	}
}

// TestLeaderKilledBetweenTwoWrites kills the leader when it has written a rule's
// resources and not yet the rest. It keeps the lease, and the rule then changes.
func TestLeaderKilledBetweenTwoWrites(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.addNode("n1", "")
	c.addGPUReports()
	replica := func(intercept interceptor) (kill func()) {
		cmd := exec.Command(testenv.Binary(t, "nodefit-controller"), append(c.arguments(intercept), "--leader-elect")...)
		cmd.Stderr = t.Output()
		c.must(cmd.Start())
		kill = sync.OnceFunc(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
		t.Cleanup(kill)
		return kill
	}

	var halfway, killed atomic.Bool
	kill := replica(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if writesNode(r) && r.URL.Path == nodes+"/n1" {
			halfway.Store(true)
			_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the hang-up
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	})
	c.settle("marker")
	replica(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if writesNode(r) && !killed.Load() {
			t.Error("the standby wrote while the leader lived")
		}
		server.ServeHTTP(w, r)
	})

	c.putRules("gpu", fromYAML[nfd.Rule](c, gpuRule))
	c.eventually("the leader is at its second write", halfway.Load)
	kill()
	killed.Store(true)
	half := contents{"resource example.com/memory": "1073741824", "resource feature.node.kubernetes.io/slots": "4"}
	if diff := cmp.Diff(half, contentsOf(c.node("n1"))); diff != "" {
		t.Fatalf("the leader left, -want +got:\n%s", diff)
	}

	c.putRules("gpu", fromYAML[nfd.Rule](c, `{name: gpu, labels: {example.com/a: b}, extendedResources: {example.com/memory: "2"}}`))
	c.await("n1", contents{"label example.com/a": "b", "resource example.com/memory": "2"})
}

func (c *cluster) eventually(what string, done func() bool) {
	c.Helper()
	testenv.Eventually(c, waitTimeout, func() error {
		if !done() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}
