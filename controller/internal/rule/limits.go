package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/kubename"
)

// Limits say what rules and reports may put on a Node. The fields are named after
// nfd-master's settings, and the zero value has its defaults.
type Limits struct {
	EnableTaints bool

	// DenyLabelNs are refused label namespaces, each exact or of the form *suffix. A key's namespace is the part before its slash.
	DenyLabelNs []string
	// ExtraLabelNs are allowed despite DenyLabelNs and the ban on kubernetes.io.
	ExtraLabelNs []string
	// LabelWhiteList, if set, must match the part of a label's key after the slash.
	LabelWhiteList *regexp.Regexp

	DisableLabels            bool
	DisableAnnotations       bool
	DisableExtendedResources bool
	// DenyNodeFeatureLabels ignores spec.labels in all but a node's own report.
	DenyNodeFeatureLabels bool

	// Advertiser, if set, returns the DevicePolicy that advertises a resource.
	Advertiser func(resource string) (policy string, ok bool)
}

func (l *Limits) checkLabel(key, value string) error {
	namespace, name, _ := strings.Cut(key, "/")
	extra := slices.Contains(l.ExtraLabelNs, namespace)
	allowedDomains := []string{nfd.FeatureLabelNs, nfd.ProfileLabelNs}
	if extra {
		allowedDomains = append(allowedDomains, namespace)
	}
	if err := checkKey(key, allowedDomains...); err != nil {
		return err
	}
	switch {
	case l.DisableLabels:
		return errors.New("restrictions.disableLabels is set")
	case !extra && l.denies(namespace):
		return fmt.Errorf("denyLabelNs covers %s", namespace)
	case l.LabelWhiteList != nil && !l.LabelWhiteList.MatchString(name):
		return fmt.Errorf("the name does not match labelWhiteList %q", l.LabelWhiteList)
	}
	return checkValue(value)
}

func (l *Limits) denies(namespace string) bool {
	for _, pattern := range l.DenyLabelNs {
		suffix, wild := strings.CutPrefix(pattern, "*")
		if namespace == pattern || (wild && strings.HasSuffix(namespace, suffix)) {
			return true
		}
	}
	return false
}

func (l *Limits) checkAnnotation(key, value string) error {
	switch {
	case l.DisableAnnotations:
		return errors.New("restrictions.disableAnnotations is set")
	case len(value) > nfd.FeatureAnnotationValueSizeLimit:
		return fmt.Errorf("the value has %d bytes, and the limit is %d", len(value), nfd.FeatureAnnotationValueSizeLimit)
	}
	return checkKey(key, nfd.FeatureAnnotationNs)
}

func (l *Limits) checkTaint(t corev1.Taint) error {
	if err := checkKey(t.Key, nfd.TaintNs); err != nil {
		return err
	}
	switch {
	case !slices.Contains(node.TaintEffects, t.Effect):
		return fmt.Errorf("the effect must be one of %q", node.TaintEffects)
	case t.TimeAdded != nil && (t.TimeAdded.UTC().Year() < 0 || t.TimeAdded.UTC().Year() > 9999):
		// The API server would reject the whole patch.
		return errors.New("timeAdded must be in the years 0000 to 9999, in UTC")
	case !l.EnableTaints:
		return errors.New("enableTaints is not set")
	}
	return checkValue(t.Value)
}

// vastExponent matches quantities such as 1e999999999, on which arithmetic hangs.
var vastExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d\d`)

// checkResource checks an extended resource, and returns its amount. It repeats the API server's own checks, because a rejected patch
// would lose the node's other changes too.
func (l *Limits) checkResource(key, value string) (resource.Quantity, error) {
	var none resource.Quantity
	if err := checkKey(key, nfd.ExtendedResourceNs); err != nil {
		return none, err
	}
	if l.DisableExtendedResources {
		return none, errors.New("restrictions.disableExtendedResources is set")
	}
	if l.Advertiser != nil {
		if name, ok := l.Advertiser(key); ok {
			return none, fmt.Errorf("DevicePolicy %s advertises it", name)
		}
	}
	if len(value) > 64 || vastExponent.MatchString(value) {
		return none, fmt.Errorf("%.80q is out of range", value)
	}
	amount, err := resource.ParseQuantity(value)
	switch {
	case err != nil:
		return none, fmt.Errorf("%q is not a quantity", value)
	case amount.Sign() < 0:
		return none, fmt.Errorf("%q is negative", value)
	case kubename.IsResourceName(key) && amount.MilliValue()%1000 != 0:
		// IsResourceName is false for a name under kubernetes.io, where the API server allows a fraction.
		return none, fmt.Errorf("%q is not a whole number", value)
	}
	amount.RoundUp(resource.Milli) // The API server rounds too. An unrounded value would never equal the stored one.
	return amount, nil
}

// checkKey makes the checks that apply to the key of a label, annotation, resource or taint alike. A key under kubernetes.io must be
// within one of allowedDomains.
func checkKey(key string, allowedDomains ...string) error {
	namespace, _, prefixed := strings.Cut(key, "/")
	switch {
	case !kubename.IsLabelKey(key):
		return errors.New("the key must look like example.com/name, with at most 63 letters, digits, '-', '_' and '.' in the name")
	case !prefixed:
		return errors.New("the key needs a prefix, such as " + defaultPrefix)
	case kubename.IsOwnKey(key):
		return fmt.Errorf("%s is reserved for nodefit itself", policy.Domain)
	case within(namespace, "kubernetes.io") &&
		!slices.ContainsFunc(allowedDomains, func(d string) bool { return within(namespace, d) }):
		return fmt.Errorf("under kubernetes.io, only %s and subdomains are allowed", strings.Join(allowedDomains, ", "))
	}
	return nil
}

// within reports whether namespace is domain, or a subdomain of it.
func within(namespace, domain string) bool {
	rest, ok := strings.CutSuffix(namespace, domain)
	return ok && (rest == "" || strings.HasSuffix(rest, "."))
}

func checkValue(value string) error {
	if !kubename.IsLabelValue(value) {
		return fmt.Errorf("the value %.80q must be at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", value)
	}
	return nil
}
