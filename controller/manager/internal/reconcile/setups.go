package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

const (
	// setupInterval is the least time between writes of one HostSetup's status, and so between two steps of its roll-out.
	setupInterval = 2 * time.Second
	// maxSetupEvents bounds the nodes that get an Event in one pass, for each state of a HostSetup.
	maxSetupEvents = 5
)

// Setups rolls HostSetups out. A HostSetup's status lists the few nodes that may apply it now, so each write of the status takes the
// roll-out one step further. Undoing a HostSetup is paced too: a node needs a restore turn, which is an annotation on its Node.
type Setups struct {
	*statuses // It has the caches (Fleet), Events, the signal that starts a pass (changed), and the methods run and write.

	// nodeLoop writes the restore turns to the Nodes.
	nodeLoop     *Nodes
	nodesByState *prometheus.GaugeVec
	// measured lists the HostSetups that have series in nodesByState.
	measured sets.Set[string]
}

// NewSetups returns the loop.
func NewSetups(env loop.Env, nodeLoop *Nodes) *Setups {
	s := &Setups{nodeLoop: nodeLoop, statuses: newStatuses(env, "hostsetups", setupInterval)}
	s.nodesByState = promauto.With(env.Metrics).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodefit_setup_nodes", Help: "Nodes that a HostSetup selects, by the state of its last edit there. Labels: setup; state: Unreported, Pending, Applying, Waiting, Applied, Refused, Failed.",
	}, []string{"setup", "state"})
	env.Fleet.Setups.OnChange(func(fleet.Change[devices.Setup]) { s.changed.Fire() })
	env.Fleet.Devices.OnChange(func(c fleet.Change[fleet.Devices]) {
		if c.Differs(sameSetups) { // Differs is true unless the given test finds the old and the new version equal.
			s.changed.Fire()
		}
	})
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.Differs((*node.State).Equal) {
			s.changed.Fire()
		}
	})
	return s
}

func sameSetups(a, b *fleet.Devices) bool {
	return sameOrigin(&a.Origin, &b.Origin) && equality.Semantic.DeepEqual(a.Setups(), b.Setups())
}

// Run works until ctx ends.
func (s *Setups) Run(ctx context.Context) {
	s.run(ctx, func() {
		nodes, setupNames := s.Fleet.Nodes.List(), sets.New[string]()
		for _, object := range s.Fleet.Setups.List() {
			s.step(ctx, object, object.Nodes(nodes, s.Fleet.DevicesOf))
			setupNames.Insert(object.Name)
		}
		for name := range s.measured.Difference(setupNames) {
			s.nodesByState.DeletePartialMatch(prometheus.Labels{"setup": name})
		}
		s.measured = setupNames
		s.recordRemovals(nodes)
		s.giveRestoreTurns(nodes)
	})
}

// step writes a HostSetup's status, which takes its roll-out one step further, and updates its metric. nodes has the HostSetup's state on
// each node that it selects.
func (s *Setups) step(ctx context.Context, object *devices.Setup, nodes []devices.SetupNode) {
	status := object.StatusOn(nodes, time.Now())
	if !equality.Semantic.DeepEqual(status, object.Status) {
		s.write(ctx, object, status)
		s.recordEvents(object, nodes)
	}
	counts := devices.CountStates(nodes)
	for _, state := range devices.SetupStates {
		s.nodesByState.WithLabelValues(object.Name, string(state)).Set(float64(counts[state]))
	}
}

// giveRestoreTurns decides which nodes may undo a HostSetup next. It starts from the turns that it gave last, since the cache may not
// show them yet. A new leader starts from the Nodes' annotations.
func (s *Setups) giveRestoreTurns(nodes []*node.State) {
	onNodes := devices.RestoreTurnsOn(nodes)
	last := s.nodeLoop.restoreTurns.Load()
	if last == nil {
		last = &onNodes
	}
	next := last.Next(nodes, s.Fleet.DevicesOf)
	s.nodeLoop.restoreTurns.Store(&next)
	for _, state := range nodes {
		if !slices.Equal(next[state.Name], onNodes[state.Name]) {
			s.nodeLoop.queue.Add(state.Name)
		}
	}
}

// setupReasons maps each state that needs somebody's attention to the reason of its Event.
var setupReasons = map[setup.State]string{setup.Failed: "SetupFailed", setup.Waiting: "SetupWaiting", setup.Refused: "SetupRefused"}

// recordEvents records Events on a HostSetup: for the first few nodes in each state that needs attention, and when the HostSetup is invalid
// or has been applied everywhere.
func (s *Setups) recordEvents(object *devices.Setup, nodes []devices.SetupNode) {
	about := corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "HostSetup", Name: object.Name, UID: object.UID}
	version := fmt.Sprint(object.Generation)
	counts := map[setup.State]int{}
	for _, n := range nodes {
		counts[n.State]++
		if reason := setupReasons[n.State]; reason != "" && len(n.Messages) > 0 && counts[n.State] <= maxSetupEvents {
			s.Events.Once(event.Event{
				Object: about, Key: version + " " + n.Name, Normal: n.State == setup.Waiting, Reason: reason, Message: n.Name + ": " + n.Messages[0],
			})
		}
	}
	if len(object.Faults) > 0 {
		s.Events.Once(event.Event{Object: about, Key: version, Reason: "SetupInvalid", Message: object.Faults[0].Error()})
	} else if len(nodes) > 0 && counts[setup.Applied] == len(nodes) {
		s.Events.Once(event.Event{
			Object: about, Key: version, Normal: true, Reason: "SetupApplied",
			Message: "Every selected node has generation " + version + ".",
		})
	}
}

// recordRemovals records an Event on each Node that cannot undo a HostSetup yet. The Event is on the Node because the HostSetup may have
// been deleted.
func (s *Setups) recordRemovals(nodes []*node.State) {
	for _, state := range nodes {
		for _, reported := range s.Fleet.DevicesOf(state).Setups() {
			// Leaving means that the HostSetup is gone or no longer selects the node, and that the host has not been restored yet.
			if reason := setupReasons[reported.State]; reported.Leaving && reason != "" {
				s.Events.Once(event.Event{
					Object: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: state.Name, UID: state.UID},
					Key:    string(reported.UID), Normal: reported.State == setup.Waiting, Reason: reason, Message: devices.DescribeSetup(&reported),
				})
			}
		}
	}
}
