package reconcile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestTheControllerComesToRest(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*cluster){
		"reloads and passes cause no request, not even a watch": testIdlePasses,
		"two instances run side by side":                        testTwoLiveInstances,
	} {
		runInParallel(t, name, test)
	}
}

// A reload starts the same pass over all nodes as the timer.
func testIdlePasses(c *cluster) {
	c.addNode("n1", "")
	c.create(rules, "r", "", fullRule)
	ctl := c.start(nil)
	c.await("n1", inStatus, inMetadata)
	c.eventually("the pass is recorded", func() bool {
		return c.brakeSays(`"engaged":"false"`) && ctl.fleet.BrakeRecord() != nil
	})
	before := len(ctl.sent(""))
	for i := range 10 {
		c.configure(fmt.Sprintf("{enableTaints: true, resyncPeriod: %dh}", 2+i))
		c.eventually("it is reloaded", func() bool { return ctl.said("Reloaded the configuration") > i })
	}
	c.settle("marker")
	if got := slices.DeleteFunc(ctl.sent("")[before:], func(line string) bool { return strings.Contains(line, "marker") }); len(got) > 0 {
		c.Errorf("it sent %q", got)
	}
}

// Both see the same rules, and each its own report.
func testTwoLiveInstances(c *cluster) {
	c.configure("{enableTaints: true, restrictions: {nodeFeatureNamespaceSelector: {matchLabels: {none: x}}}}")
	c.addNode("n1", "")
	c.addThirdParty("n1")
	c.create(rules, "r", "", fullRule)
	c.create(rules, "b", "", `spec: {rules: [{name: b, taints: [{key: x.io/b, effect: NoSchedule}],
	  matchFeatures: [{feature: rule.matched, matchExpressions: {x.io/a: {op: DoesNotExist}}}]}]}`)
	c.create(rules, "a", "", `spec: {rules: [{name: a, vars: {x.io/a: v}, matchFeatures: [{feature: memory.numa}]}]}`)
	first := c.start(nil)
	c.install = fleet.Install{Namespace: "kube-public", Instance: "b", WithFeatures: true}
	second := c.start(nil)
	const ofB = "x.io/vendor=v x.io/b:NoSchedule @feature-labels @taints"
	c.await("n1", inStatus, inMetadata, ofB)

	// Each has seen the other's writes by the time that it mends its own label.
	for _, label := range []string{"x.io/l", "x.io/vendor"} {
		c.patch(nodes+"n1", "metadata: {labels: {"+label+": null}}")
		c.await("n1", inStatus, inMetadata, ofB)
	}
	for ctl, want := range map[*controller]float64{first: 3, second: 2} {
		c.eventually(fmt.Sprint("an instance has made just ", want, " writes"), func() bool { return ctl.metric("nodefit_node_writes_total", "ok") == want })
	}
}

func TestAThousandNodesComeAndGoAndLeaveNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testenv.APIServer(t))
	const count, unreported = 1000, 100
	c.create(rules, "r", "", `spec: {rules: [{name: r, labels: {x.io/l: v}}]}`)
	ctl := c.start(nil)
	c.settle("marker")
	baseline := ctl.series()
	each := func(request func(i int, name string) error) {
		var group errgroup.Group
		group.SetLimit(16)
		for i := range count {
			group.Go(func() error { return request(i, fmt.Sprint("n", i)) })
		}
		testenv.Require(c, group.Wait())
	}
	reaches := func(metric string, want float64, labels ...string) {
		c.Helper()
		testenv.Eventually(c, 5*time.Minute, func() error {
			if got := ctl.metric(metric, labels...); got != want {
				return fmt.Errorf("%s is %v, want %v", metric, got, want)
			}
			return nil
		})
	}

	each(func(i int, name string) error {
		post := func(collection, format string, args ...any) error {
			return c.admin.Post().AbsPath(strings.TrimSuffix(collection, "/")).Body(fmt.Appendf(nil, format, args...)).Do(c.Context()).Error()
		}
		var n corev1.Node
		if err := c.admin.Post().AbsPath("/api/v1/nodes").Body(fmt.Appendf(nil, `{"metadata": {"name": %q}}`, name)).Do(c.Context()).Into(&n); err != nil {
			return err
		}
		metadata := fmt.Sprintf(`{"name": %q, "labels": {"nfd.node.kubernetes.io/node-name": %[1]q},
		  "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": %[1]q, "uid": %q}]}`, name, n.UID)
		if i < unreported {
			return post(reports, `{"apiVersion": "nodefit.io/v1alpha1", "kind": "NodeDevices", "metadata": %s, "status": {}}`, metadata)
		}
		return post(features, `{"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature", "metadata": %s, "spec": {}}`, metadata)
	})
	reaches("nodefit_node_writes_total", 1+count-unreported, "ok")
	reaches("nodefit_nodes_without_report", unreported)

	each(func(_ int, name string) error { return c.admin.Delete().AbsPath(nodes + name).Do(c.Context()).Error() })
	reaches("nodefit_reports_collected_total", count)
	for _, gauge := range []string{"nodefit_queue_depth", "nodefit_nodes_without_report", "nodefit_nodes_braked"} {
		reaches(gauge, 0)
	}
	c.eventually("only the marker is cached", func() bool {
		return ctl.fleet.Nodes.Len() == 1 && slices.Equal(ctl.fleet.ReportedNodes(), []string{"marker"})
	})
	if now, missed := ctl.series(), ctl.said("not found"); now != baseline || missed > 0 {
		c.Errorf("the series went from %d to %d, and %d errors name what is gone", baseline, now, missed)
	}
}
