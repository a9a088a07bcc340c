package reconcile

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/manager/internal/deviceclass"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// policyInterval is the least time between writes of one policy's status, each of
// which the API server has to send to every node. Only a write that makes the policy Ready may come sooner.
const policyInterval = 10 * time.Second

// Policies keeps the status of DevicePolicies. It also keeps the DeviceAccess, the object that tells the API server which namespaces may
// use each resource.
type Policies struct {
	*statuses // It has the caches (Fleet), the signal that starts a pass (changed), and the methods that write a status.

	// classes writes the DeviceClass of each resource that is served through DRA. A policy's status says how that has turned out.
	classes *deviceclass.Loop
}

// NewPolicies returns the loop.
func NewPolicies(env loop.Env, classes *deviceclass.Loop) *Policies {
	p := &Policies{newStatuses(env, "devicepolicies", policyInterval), classes}
	classes.OnChange = p.changed.Fire
	p.subscribe()
	return p
}

// Run works until ctx ends.
func (p *Policies) Run(ctx context.Context) {
	access := accessWriter{client: p.Clients.Nodefit, requestSync: p.changed.Fire}
	p.run(ctx, func() { // The function is one pass.
		policies := p.Fleet.Policies.List()
		if err := access.sync(ctx, devices.Access(policies)); err != nil && ctx.Err() == nil {
			p.Log.Error("Cannot write the DeviceAccess; will retry", "error", err)
		}
		p.writeStatuses(ctx, policies)
	})
}

func (p *Policies) writeStatuses(ctx context.Context, policies []*v1alpha1.DevicePolicy) {
	reports, staleCapacityOn := p.readNodes()
	restricting := devices.Restricting(policies) // It maps each resource to the policies that restrict it to some namespaces.
	for _, devicePolicy := range policies {
		// If a part of the policy's spec could not be decoded, the status says so. A fault in the stored status does not count.
		var faults []policy.FieldError
		if fault := p.Fleet.Policies.Fault(devicePolicy.Name); fault != nil && !fault.InStatus() {
			faults = append(faults, fault.FieldError)
		}
		now := time.Now()
		status := devices.Status(devicePolicy, reports, now, faults...)
		resource := status.ResourceName
		// Add two conditions: whether pods need a claim for the resource, and whether only some namespaces may use it.
		devices.SetExtendedResource(&status, devicePolicy, p.classes.State(resource), staleCapacityOn[resource], now)
		devices.SetRestricted(&status, devicePolicy, restricting[resource], now)

		if isReady(&status) && !isReady(&devicePolicy.Status) {
			p.writeUrgently(ctx, devicePolicy, status)
		} else if !equality.Semantic.DeepEqual(status, devicePolicy.Status) {
			p.write(ctx, devicePolicy, status)
		}
	}
}

// readNodes returns every node's NodeDevices. staleCapacityOn maps each resource to the nodes that serve it through DRA, but whose
// status.capacity still lists it from when it was served through the device-plugin API.
func (p *Policies) readNodes() (reports []*devices.Report, staleCapacityOn map[string][]string) {
	staleCapacityOn = map[string][]string{}
	for _, state := range p.Fleet.Nodes.List() {
		report := p.Fleet.DevicesOf(state)
		if report == nil {
			continue
		}
		reports = append(reports, report)
		for _, name := range report.DRAResources() {
			if _, listed := state.Capacity[corev1.ResourceName(name)]; listed {
				staleCapacityOn[name] = append(staleCapacityOn[name], state.Name)
			}
		}
	}
	return reports, staleCapacityOn
}

func isReady(status *v1alpha1.DevicePolicyStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)
}
