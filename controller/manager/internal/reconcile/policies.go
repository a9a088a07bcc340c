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
// which the API server has to send to every node. Only the news that it is Ready may come sooner.
const policyInterval = 10 * time.Second

// Policies keeps the status of DevicePolicies, and the DeviceAccess.
type Policies struct {
	*statuses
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
	access := accessWriter{client: p.Clients.Nodefit, due: p.changed.Fire}
	p.run(ctx, func() {
		policies := p.Fleet.Policies.List()
		if err := access.sync(ctx, devices.Access(policies)); err != nil && ctx.Err() == nil {
			p.Log.Error("Cannot write the DeviceAccess; will retry", "error", err)
		}
		p.writeStatuses(ctx, policies)
	})
}

func (p *Policies) writeStatuses(ctx context.Context, policies []*v1alpha1.DevicePolicy) {
	reports, keyLeftOn := p.readNodes()
	restricting := devices.Restricting(policies)
	for _, object := range policies {
		var faults []policy.FieldError
		if fault := p.Fleet.Policies.Fault(object.Name); fault != nil && !fault.InStatus() {
			faults = append(faults, fault.FieldError)
		}
		now := time.Now()
		status := devices.Status(object, reports, now, faults...)
		resource := status.ResourceName
		devices.SetExtendedResource(&status, object, p.classes.State(resource), keyLeftOn[resource], now)
		devices.SetRestricted(&status, object, restricting[resource], now)

		if isReady(&status) && !isReady(&object.Status) {
			p.writeUrgently(ctx, object, status)
		} else if !equality.Semantic.DeepEqual(status, object.Status) {
			p.write(ctx, object, status)
		}
	}
}

// readNodes returns every node's report. keyLeftOn maps each resource to the nodes that serve it through DRA, but still list it in their
// capacity.
func (p *Policies) readNodes() (reports []*devices.Report, keyLeftOn map[string][]string) {
	keyLeftOn = map[string][]string{}
	for _, state := range p.Fleet.Nodes.List() {
		report := p.Fleet.DevicesOf(state)
		if report == nil {
			continue
		}
		reports = append(reports, report)
		for _, name := range report.DRAResources() {
			if _, listed := state.Capacity[corev1.ResourceName(name)]; listed {
				keyLeftOn[name] = append(keyLeftOn[name], state.Name)
			}
		}
	}
	return reports, keyLeftOn
}

func isReady(status *v1alpha1.DevicePolicyStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)
}
