package fleet

import "strings"

// Install identifies one installation of nodefit, and says which of its optional parts are on.
type Install struct {
	// Namespace holds the nodes' own NodeFeatures, and the controller's own objects.
	Namespace string
	// Instance, if set, keeps this installation's records on Nodes apart from others'.
	Instance string
	// WithFeatures is false where features and rules are left to Node Feature Discovery.
	WithFeatures bool
	// WithTopology turns on the deletion of orphaned NodeResourceTopologies. It needs WithFeatures.
	WithTopology bool
	// WithDRA turns on the writing of DeviceClasses.
	WithDRA bool
	// OwnerRole, if set, names the ClusterRole that owns the DeviceClasses, so that any tool that uninstalls nodefit removes them too.
	OwnerRole string
	// WithSetup turns on the roll-out of HostSetups.
	WithSetup bool
}

// Named returns the name of one of the installation's own objects.
func (i Install) Named(name string) string { return strings.TrimSuffix(name+"-"+i.Instance, "-") }

// Key returns the name of one of the installation's own annotations or gates.
func (i Install) Key(name string) string {
	return strings.TrimPrefix(i.Instance+".nodefit.io/", ".") + name
}

// WebhookName returns the name of the MutatingWebhookConfiguration, and of its Secret.
func (i Install) WebhookName() string { return i.Named("nodefit-webhook") }

// BrakeName returns the name of the ConfigMap that records the state of the brake.
func (i Install) BrakeName() string { return i.Named("nodefit-brake") }

// Gate returns the name of the installation's scheduling gate.
func (i Install) Gate() string { return i.Key("architecture") }
