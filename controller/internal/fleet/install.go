package fleet

import "strings"

// Install identifies one installation of nodefit, and says which of its optional parts are on.
type Install struct {
	// Namespace holds the nodes' own NodeFeatures, and the controller's own objects.
	Namespace string
	// Instance, if set, tells this installation from others in the same cluster. It becomes part of the names of the installation's
	// own objects and annotations.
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

// Named returns the name of one of the installation's own objects: <name>-<instance>, or just <name> if there is no instance.
func (i Install) Named(name string) string { return strings.TrimSuffix(name+"-"+i.Instance, "-") }

// Key returns the key of one of the installation's own annotations or scheduling gates: <instance>.nodefit.io/<name>, or nodefit.io/<name>
// if there is no instance.
func (i Install) Key(name string) string {
	return strings.TrimPrefix(i.Instance+".nodefit.io/", ".") + name
}

// WebhookName returns the name of the MutatingWebhookConfiguration, and of its Secret.
func (i Install) WebhookName() string { return i.Named("nodefit-webhook") }

// BrakeName returns the name of the ConfigMap that records the state of the brake, which is the limit on mass removals.
func (i Install) BrakeName() string { return i.Named("nodefit-brake") }

// Gate returns the name of the installation's scheduling gate, which holds a pod back while its images' architectures are looked up.
func (i Install) Gate() string { return i.Key("architecture") }
