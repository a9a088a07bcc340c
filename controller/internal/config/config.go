// Package config reads the controller's configuration file. It accepts nfd-master's keys, so that an nfd-master file works
// unchanged.
package config

import (
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// ErrNoPublish is the error of a write that was not sent because noPublish is set.
var ErrNoPublish = errors.New("noPublish is set")

// Config is the controller's file, `--config`, which the chart fills from `controller.config`: see docs/configuration.md. It is
// checked as it is loaded, and is never changed afterwards.
type Config struct {
	// LogLevel is debug, info, warn or error. If set, it takes the place of --log-level.
	LogLevel *Level `json:"logLevel"`
	// NoPublish makes the controller log each change as "Would change Node", and write nothing but its lease. The chart then also
	// hides the NodeFeatures from nfd-master.
	NoPublish bool `json:"noPublish"`
	// ResyncPeriod is how often every node is reconciled even if nothing has changed; 0 means never. It costs no request unless
	// something differs.
	ResyncPeriod Duration `json:"resyncPeriod"`

	// EnableTaints lets rules set taints. Only the controller removes those taints, so the chart then lets the controller tolerate every
	// NoExecute taint but three: it stays on a node that is not-ready or unreachable for 300 s, and not at all on one that is
	// out-of-service. The first toleration that matches counts, so one in `controller.tolerations` can set another time. NoSchedule
	// taints are not tolerated, because a drained pod would return to its cordoned node.
	EnableTaints bool `json:"enableTaints"`
	// ExtraLabelNs are label namespaces to allow despite `denyLabelNs`, and despite the ban on kubernetes.io.
	ExtraLabelNs []string `json:"extraLabelNs"`
	// DenyLabelNs are label namespaces to refuse, exact or as `*.suffix`. `*` refuses all.
	DenyLabelNs []string `json:"denyLabelNs"`
	// LabelWhiteList is a regular expression for the part of a label's key after the slash.
	LabelWhiteList string `json:"labelWhiteList"`
	// Restrictions narrow what reaches a Node.
	Restrictions Restrictions `json:"restrictions"`

	// Brake stops removals from many nodes at once.
	Brake Brake `json:"brake"`

	// TolerateResourceTaints has the webhook give a pod that requests a DevicePolicy's
	// resource the toleration for a NoSchedule taint of that name.
	TolerateResourceTaints bool `json:"tolerateResourceTaints"`

	// ImageArchitecture is a top-level value in the chart: see docs/image-architecture.md.
	ImageArchitecture ImageArchitecture `json:"imageArchitecture"`

	// Parallelism is how many Nodes are written at once. It is read only at the start.
	Parallelism int `json:"nfdApiParallelism"`
	// LeaderElection is read only at the start.
	LeaderElection LeaderElection `json:"leaderElection"`

	// Klog is nfd-master's, and has no effect.
	Klog *yamlfile.Ignored `json:"klog"`
	// InformerPageSize is nfd-master's, and has no effect.
	InformerPageSize *int `json:"informerPageSize"`

	limits       rule.Limits
	thirdParties labels.Selector
}

// Restrictions narrow what reaches a Node.
type Restrictions struct {
	// NodeFeatureNamespaceSelector picks the namespaces whose NodeFeatures count, besides nodefit's own. The default is all. Whoever
	// can create a NodeFeature there can label any node.
	NodeFeatureNamespaceSelector *metav1.LabelSelector `json:"nodeFeatureNamespaceSelector"`

	// DisableLabels refuses all labels of rules and NodeFeatures.
	DisableLabels bool `json:"disableLabels"`
	// DisableAnnotations refuses rules' annotations.
	DisableAnnotations bool `json:"disableAnnotations"`
	// DisableExtendedResources refuses rules' extended resources.
	DisableExtendedResources bool `json:"disableExtendedResources"`
	// DenyNodeFeatureLabels ignores `spec.labels` in third parties' NodeFeatures.
	DenyNodeFeatureLabels bool `json:"denyNodeFeatureLabels"`
	// AllowOverwrite has no effect: other owners' keys are always left alone.
	AllowOverwrite bool `json:"allowOverwrite"`
}

// Brake limits how many nodes may lose rules' output because their NodeFeatures changed.
//
// It never blocks additions, changed values, removals that an edited rule or setting causes, or the removal of devices' labels. It
// stays on when the controller restarts, and does not come off when the NodeFeatures are deleted. A release lasts for one `window`,
// even across a restart.
//
// A controller that has just started has no earlier reports to compare with. If the rules have changed since all Nodes were last
// reconciled, it assumes that the edit causes any removals. Otherwise it assumes that the reports do. It resumes the count of nodes
// from the ConfigMap nodefit-brake, which is about a second behind.
type Brake struct {
	// Enabled may be set to false, to let all removals through.
	Enabled bool `json:"enabled"`
	// Percent is the limit, as a share of all nodes.
	Percent int `json:"percent"`
	// MinNodes is the lowest that the limit can be, whatever `percent` gives.
	MinNodes int `json:"minNodes"`
	// Window is the period over which nodes are counted.
	Window Duration `json:"window"`
}

// LeaderElection times the lease.
type LeaderElection struct {
	// LeaseDuration is how long the others wait before they take over from a silent leader.
	LeaseDuration Duration `json:"leaseDuration"`
	// RenewDeadline is how long the leader tries to renew its lease before it gives up.
	RenewDeadline Duration `json:"renewDeadline"`
	// RetryPeriod is the time between attempts.
	RetryPeriod Duration `json:"retryPeriod"`
}

// Default returns the configuration of an empty file.
func Default() *Config {
	return &Config{
		ResyncPeriod:      Duration{time.Hour},
		Brake:             Brake{Enabled: true, Percent: 10, MinNodes: 10, Window: Duration{10 * time.Minute}},
		Parallelism:       16,
		LeaderElection:    LeaderElection{Duration{15 * time.Second}, Duration{10 * time.Second}, Duration{2 * time.Second}},
		ImageArchitecture: defaultImageArchitecture(),
		thirdParties:      labels.Everything(),
	}
}

// Limits returns what rules and reports may put on a Node.
func (c *Config) Limits() rule.Limits { return c.limits }

// ThirdParties returns the selector of the namespaces that may supply NodeFeatures.
func (c *Config) ThirdParties() labels.Selector { return c.thirdParties }

// Ineffective returns the keys that are set, and mean nothing here.
func (c *Config) Ineffective() (keys []string) {
	if c.InformerPageSize != nil {
		keys = append(keys, "informerPageSize")
	}
	if c.Klog != nil {
		keys = append(keys, "klog")
	}
	if c.Restrictions.AllowOverwrite {
		keys = append(keys, "restrictions.allowOverwrite")
	}
	return keys
}
