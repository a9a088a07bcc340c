// Package decide works out what a Node should carry: labels, annotations, taints and
// extended resources. It does no I/O. The controller applies its plans, and the CLI shows them.
package decide

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// Cluster is the input that is the same for every node: the settings, rules, agents and policies. It is immutable.
type Cluster struct {
	install fleet.Install
	Config  *config.Config
	rules   *rule.Set
	agents  *agent.Set
	setups  []*devices.Setup
	// advertisers maps each resource to the DevicePolicy that advertises it, or to the first by name if several do.
	advertisers map[string]string
	// trusted are the namespaces whose NodeFeatures count; nil means all.
	trusted sets.Set[string]
	// Fingerprint is a hash of the rules and settings. When rules' output is to be removed, the limit on mass removals uses it to tell
	// whether the cause is an edit or the nodes' reports.
	Fingerprint string
}

// ClusterOf builds a Cluster from the current contents of the caches.
func ClusterOf(f *fleet.Fleet, settings *config.Config) *Cluster {
	rules := f.Rules.List()
	c := &Cluster{install: f.Install, Config: settings, rules: rule.NewSet(rules...), advertisers: map[string]string{}}
	c.setups = f.Setups.List()
	c.agents = agent.NewSet(f.Agents.List(), f.DaemonSets.List())
	for _, p := range f.Policies.List() {
		resource := p.Spec.Resource(p.Name)
		if other, taken := c.advertisers[resource]; !taken || p.Name < other {
			c.advertisers[resource] = p.Name
		}
	}
	// The settings may limit the namespaces from which other programs' NodeFeatures count. nodefit's own namespace always counts.
	if selector := settings.ThirdParties(); !selector.Empty() {
		c.trusted = sets.New(f.Namespace)
		for _, namespace := range f.Namespaces.List() {
			if selector.Matches(namespace.Labels) {
				c.trusted.Insert(namespace.Name)
			}
		}
	}
	c.Fingerprint = fingerprint(rules, settings, c.trusted)
	return c
}

func fingerprint(rules []*rule.Object, settings *config.Config, trusted sets.Set[string]) string {
	versions := make([]string, len(rules))
	for i, object := range rules {
		versions[i] = fmt.Sprint(object.UID, "/", object.Generation)
	}
	slices.Sort(versions)
	limits := settings.Limits()
	limits.LabelWhiteList = nil // The regexp would print as an address, so its source text is hashed instead.
	sum := sha256.Sum256(fmt.Appendln(nil, versions, limits, settings.LabelWhiteList, sets.List(trusted)))
	return fmt.Sprintf("%x", sum[:8])
}

// RulesOwner returns the [node.Owner] of the labels, annotations, resources and taints that rules set.
func (c *Cluster) RulesOwner() node.Owner { return node.Rules(c.install.Instance) }
