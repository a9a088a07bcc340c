// Package pluginlink is the companion's connection to the plugin on its node.
package pluginlink

import (
	"context"
	"log/slog"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodefit/nodefit/internal/latest"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// maxRedial is the longest delay between two attempts to connect. A connection that lasts longer resets the backoff.
const maxRedial = 500 * time.Millisecond

// redialBackoff doubles the delay after each attempt. With the most jitter, the first delay is 10 ms and the longest is maxRedial.
var redialBackoff = wait.Backoff{Duration: 7500 * time.Microsecond, Cap: maxRedial * 3 / 4, Factor: 2, Jitter: 1.0 / 3, Steps: math.MaxInt32}

// Link sends the plugin the policies that were last set, and watches what the plugin reports.
//
// Each getter also returns a channel that is closed on the next change. Except for [Link.Inherited], the getter's value is nil while the
// plugin is disconnected or has not yet received its policies.
type Link struct {
	log       *slog.Logger
	socket    string
	readClaim ClaimReader // It answers the plugin's questions about ResourceClaims.

	// policies is what the plugin should be sent.
	policies latest.Value[*nodefitv1.SetPoliciesRequest]

	// Each of these has the last message of one of the plugin's streams.
	features latest.Value[*nodefitv1.WatchFeaturesResponse]
	devices  latest.Value[*nodefitv1.WatchDevicesResponse]
	layout   latest.Value[*nodefitv1.WatchLayoutResponse]
	counters latest.Value[*nodefitv1.WatchCountersResponse]
	kubelet  latest.Value[*nodefitv1.WatchKubeletResponse]

	// inherited has the resources that the plugin was already serving when the last connection began.
	inherited latest.Value[[]string]
	// previewer is the client that [Link.Preview] calls. It is nil while the plugin is disconnected.
	previewer latest.Value[nodefitv1.PreviewServiceClient]
}

// New returns a Link to the plugin at socket. It does nothing until it is run.
func New(log *slog.Logger, socket string, readClaim ClaimReader) *Link {
	return &Link{log: log, socket: socket, readClaim: readClaim}
}

// SetPolicies sets the policies that the plugin should serve, the namespaces to which resources are restricted, and the value of the Node's
// annotation that takes hardware out of service. Nothing is sent if they are unchanged.
func (l *Link) SetPolicies(policies []*nodefitv1.Policy, restrictions []*nodefitv1.Restriction, cordons string) {
	next := &nodefitv1.SetPoliciesRequest{Policies: policies, Restrictions: restrictions, Cordons: cordons, Revision: nodefitv1.Revision}
	if last, _ := l.policies.Get(); !proto.Equal(last, next) {
		l.policies.Set(next)
	}
}

// Features returns the node's features.
func (l *Link) Features() (*nodefitv1.WatchFeaturesResponse, <-chan struct{}) {
	return l.features.Get()
}

// Devices returns what the plugin advertises.
func (l *Link) Devices() (*nodefitv1.WatchDevicesResponse, <-chan struct{}) {
	return l.devices.Get()
}

// Layout returns the machine's NUMA nodes.
func (l *Link) Layout() (*nodefitv1.WatchLayoutResponse, <-chan struct{}) { return l.layout.Get() }

// Counters returns the plugin's counters.
func (l *Link) Counters() (*nodefitv1.WatchCountersResponse, <-chan struct{}) {
	return l.counters.Get()
}

// Kubelet returns what the plugin sees in the kubelet's files.
func (l *Link) Kubelet() (*nodefitv1.WatchKubeletResponse, <-chan struct{}) { return l.kubelet.Get() }

// Inherited returns the resources that the plugin was already serving when the companion last connected, before any policies were sent.
// Some of these resources may never have appeared in a report.
func (l *Link) Inherited() ([]string, <-chan struct{}) { return l.inherited.Get() }

// Run connects to the plugin, and reconnects after every failure, until ctx ends.
func (l *Link) Run(ctx context.Context) {
	backoff := redialBackoff
	// logged is the last error that was logged, so that a repeated error is logged once.
	var logged string
	for {
		began := time.Now()
		err := l.session(ctx) // It lasts for one connection, and always ends with an error.
		l.features.Set(nil)
		l.devices.Set(nil)
		l.layout.Set(nil)
		l.counters.Set(nil)
		l.kubelet.Set(nil)
		l.previewer.Set(nil)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > maxRedial {
			logged, backoff = "", redialBackoff
		}
		if err.Error() != logged {
			logged = err.Error()
			l.log.Warn("no connection to the plugin; its reports stay as they are", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff.Step()):
		}
	}
}
