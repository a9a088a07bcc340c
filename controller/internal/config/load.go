package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Load reads a YAML or JSON file. Its errors name the file, line and field.
func Load(path string) (*Config, error) {
	documents, err := yamlfile.ReadFile(path)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0: // For example, the file has only comments.
		return Default(), nil
	case len(documents) > 1:
		return nil, documents[1].Refuse("", "is a second document, and a config file has one")
	}
	return Decode(documents[0])
}

// Decode returns the configuration in a document.
func Decode(document *yamlfile.Document) (*Config, error) {
	c := Default()
	if err := document.Decode(c); err != nil {
		return nil, err
	}
	v := validator{document: document}
	v.ruleLimits(c)
	v.timing(c)
	v.imageArchitecture(&c.ImageArchitecture)
	v.between("brake.percent", c.Brake.Percent, 0, 100)
	v.between("brake.minNodes", c.Brake.MinNodes, 0, 1_000_000)
	v.between("nfdApiParallelism", c.Parallelism, 1, 1000)
	if len(v.errs) > 0 {
		return nil, errors.Join(v.errs...)
	}
	// noPublish forbids writes, so changes to DaemonSets are only reported.
	if c.NoPublish && c.ImageArchitecture.DaemonSets == Apply {
		c.ImageArchitecture.DaemonSets = Report
	}
	return c, nil
}

// validator checks a decoded Config, and fills in what is derived from it.
type validator struct {
	document *yamlfile.Document
	errs     []error
}

func (v *validator) refuse(field, format string, args ...any) {
	v.errs = append(v.errs, v.document.Refuse(field, fmt.Sprintf(format, args...)))
}

func (v *validator) between(field string, n, least, most int) {
	if n < least || n > most {
		v.refuse(field, "must be from %d to %d, not %d", least, most, n)
	}
}

func (v *validator) atLeast(field string, d Duration, least time.Duration) {
	if d.Duration < least {
		v.refuse(field, "must be at least %v, not %v", least, d.Duration)
	}
}

// ruleLimits checks the settings that limit what rules and NodeFeatures may put on a Node, and derives c.limits and c.thirdParties.
func (v *validator) ruleLimits(c *Config) {
	r := &c.Restrictions
	c.limits = rule.Limits{
		EnableTaints: c.EnableTaints, ExtraLabelNs: c.ExtraLabelNs, DenyLabelNs: c.DenyLabelNs,
		DisableLabels: r.DisableLabels, DisableAnnotations: r.DisableAnnotations,
		DisableExtendedResources: r.DisableExtendedResources, DenyNodeFeatureLabels: r.DenyNodeFeatureLabels,
	}
	for i, namespace := range c.ExtraLabelNs {
		if len(validation.IsDNS1123Subdomain(namespace)) > 0 {
			v.refuse(fmt.Sprintf("extraLabelNs[%d]", i), "%q is not a domain such as example.com", namespace)
		}
	}
	for i, pattern := range c.DenyLabelNs {
		// A pattern is valid if it matches a valid domain, so try *.example.com as a.example.com.
		example := pattern
		if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
			example = "a" + suffix
		}
		if len(validation.IsDNS1123Subdomain(example)) > 0 {
			v.refuse(fmt.Sprintf("denyLabelNs[%d]", i), "%q is not a domain such as example.com or *.example.com", pattern)
		}
	}
	var err error
	if c.LabelWhiteList != "" {
		c.limits.LabelWhiteList, err = regexp.Compile(c.LabelWhiteList)
		if err != nil {
			v.refuse("labelWhiteList", "%v", err)
		}
	}
	if r.NodeFeatureNamespaceSelector != nil {
		c.thirdParties, err = metav1.LabelSelectorAsSelector(r.NodeFeatureNamespaceSelector)
		if err != nil {
			v.refuse("restrictions.nodeFeatureNamespaceSelector", "%v", err)
		}
	}
}

func (v *validator) timing(c *Config) {
	if c.ResyncPeriod.Duration != 0 { // 0 turns the periodic resync off.
		v.atLeast("resyncPeriod", c.ResyncPeriod, time.Second)
	}
	v.atLeast("brake.window", c.Brake.Window, time.Second)

	lease := c.LeaderElection
	v.atLeast("leaderElection.retryPeriod", lease.RetryPeriod, 100*time.Millisecond)
	// The leader needs time for more than one attempt to renew its lease, so renewDeadline must exceed retryPeriod by this factor.
	const roomToRenew = 1.2
	v.atLeast("leaderElection.leaseDuration", lease.LeaseDuration, time.Second) // A Lease counts in seconds.
	if float64(lease.RenewDeadline.Duration) <= roomToRenew*float64(lease.RetryPeriod.Duration) ||
		lease.RenewDeadline.Duration >= lease.LeaseDuration.Duration {
		v.refuse("leaderElection.renewDeadline", "must be more than %v times retryPeriod, and less than leaseDuration", roomToRenew)
	}
}
