package policy

import (
	"path"
	"strings"
)

// CDI selects devices that a vendor's CDI spec on the host describes.
//
// The spec is in /etc/cdi or /var/run/cdi, and a container gets whatever it says, so the runtime needs CDI. Each smallest part,
// such as a GPU or a MIG instance, is served under its first name. A device is unhealthy while the host lacks a device file, mount
// or hook program of its spec, or while the host's device numbers differ from the spec's.
type CDI struct {
	// Kind is the spec's kind, such as nvidia.com/gpu. It must be in the chart's `plugin.allowCDIKinds`, which is empty by default.
	// +kubebuilder:validation:MaxLength=317
	Kind string `json:"kind"`

	// Names are globs for the devices' names, such as GPU-*. The default is all.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Names []Text `json:"names,omitempty"`
}

// cdiKindPattern matches a CDI kind, which is vendor/class. It requires two characters or more in each part, since a single letter crashes
// containerd 1.7.
var cdiKindPattern = lazyPattern(`^[A-Za-z][-A-Za-z0-9_.]{0,251}[A-Za-z0-9]/[A-Za-z][-A-Za-z0-9_.]{0,61}[A-Za-z0-9]$`)

func (v *validator) cdi(field string, c *CDI) {
	switch {
	case !cdiKindPattern().MatchString(c.Kind):
		v.refuse(field+".kind", "%.64q is not a CDI kind such as nvidia.com/gpu", c.Kind)
	case strings.HasPrefix(c.Kind, Domain+"/"):
		v.refuse(field+".kind", "%q is one of nodefit's own, whose devices belong to their holders", c.Kind)
	}
	each(v, field+".names", c.Names, func(field string, name Text) {
		v.text(field, name)
		if _, err := path.Match(string(name), ""); err != nil {
			v.refuse(field, "%.64q is not a valid glob: check its brackets and backslashes", name)
		}
	})
}
