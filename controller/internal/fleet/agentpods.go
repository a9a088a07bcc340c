package fleet

import (
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/agent"
)

// agentPods caches the pods of the DaemonSets that NodeAgents name. Each DaemonSet has its own watch, with its own selector, so that the
// API server sends no other pods.
type agentPods struct {
	client   rest.Interface
	handlers []func(nodes ...string)

	mu      sync.RWMutex
	watches map[types.UID]podWatch // by the DaemonSet's UID
	running sync.WaitGroup
}

type podWatch struct {
	pods *Cache[agent.Pod]
	stop context.CancelFunc
}

// OnAgentPods registers a handler for changes to agents' pods. It gets the names of the affected nodes, or no names if any node
// may be affected. Call it before [Fleet.Run].
func (f *Fleet) OnAgentPods(handle func(nodes ...string)) {
	f.agentPods.handlers = append(f.agentPods.handlers, handle)
}

// PodsOf returns an agent's pods on a node. It returns false until the pods have been listed.
func (f *Fleet) PodsOf(a *agent.Agent, node string) ([]*agent.Pod, bool) {
	d := f.DaemonSets.Get(a.DaemonSetKey())
	if d == nil {
		return nil, true // With no DaemonSet, there are no pods.
	}
	f.agentPods.mu.RLock()
	watch, watched := f.agentPods.watches[d.UID]
	f.agentPods.mu.RUnlock()
	if !watched || !watch.pods.informer.HasSynced() {
		return nil, false
	}
	// The selector may also match pods that the DaemonSet does not own.
	return slices.DeleteFunc(watch.pods.OnNode(node), func(p *agent.Pod) bool { return p.Owner != d.UID }), true
}

// followAgents keeps a watch for each agent's DaemonSet until ctx ends.
func (f *Fleet) followAgents(ctx context.Context) {
	defer f.agentPods.running.Wait()
	for {
		wanted := map[types.UID]*appsv1.DaemonSet{}
		for _, a := range f.Agents.List() {
			if d := f.DaemonSets.Get(a.DaemonSetKey()); d != nil {
				wanted[d.UID] = d
			}
		}
		f.agentPods.set(ctx, wanted)
		select {
		case <-ctx.Done():
			return
		case <-f.agentsChanged: // A NodeAgent or a DaemonSet has changed.
		}
	}
}

// set starts and stops watches, until there is one for each wanted DaemonSet.
func (p *agentPods) set(ctx context.Context, wanted map[types.UID]*appsv1.DaemonSet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid, watch := range p.watches {
		if wanted[uid] == nil {
			watch.stop()
			delete(p.watches, uid)
		}
	}
	for uid, d := range wanted {
		if _, watched := p.watches[uid]; !watched { // A DaemonSet's selector cannot change, so an existing watch stays right.
			p.watches[uid] = p.watch(ctx, d)
		}
	}
}

// watch starts a cache of a DaemonSet's pods, which notifies the handlers of each change.
func (p *agentPods) watch(ctx context.Context, d *appsv1.DaemonSet) podWatch {
	from := Source{Client: p.client, Resource: "pods", Namespace: d.Namespace, LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)}
	// The cache reduces each pod to an agent.Pod, and indexes it by its node.
	pods := newCache(from, agent.NewPod, func(pod *agent.Pod) string { return pod.Node })
	pods.OnChange(func(c Change[agent.Pod]) {
		if !c.Differs(func(a, b *agent.Pod) bool { return *a == *b }) {
			return
		}
		for _, pod := range []*agent.Pod{c.Old, c.New} {
			if pod != nil {
				p.notify(pod.Node)
			}
		}
	})
	ctx, stop := context.WithCancel(ctx)
	p.running.Go(func() { pods.informer.RunWithContext(ctx) })
	p.running.Go(func() {
		select {
		case <-ctx.Done():
		case <-pods.informer.HasSyncedChecker().Done():
			p.notify() // The first list is complete, which may affect any node.
		}
	})
	return podWatch{pods, stop}
}

func (p *agentPods) notify(nodes ...string) {
	for _, handle := range p.handlers {
		handle(nodes...)
	}
}
