package companion

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/companion/internal/settings"
	"github.com/nodefit/nodefit/internal/kubeletconfig"
	"github.com/nodefit/nodefit/internal/program"
)

// topologyOptions are the flags for the node's NodeResourceTopology.
type topologyOptions struct {
	enabled bool
	// exclude lists resources by node name. The key * applies to every node.
	exclude map[string][]string

	// These are the sources of the policy and scope of the kubelet's topology manager. The first that is given is used.
	explicit              kubeletconfig.Settings // the two values themselves
	configz               string                 // the address of a kubelet to ask
	configFile, configDir string                 // the kubelet's config files
}

func (o *topologyOptions) addFlags(f *program.Flags) {
	o.exclude = map[string][]string{}
	f.BoolVar(&o.enabled, "topology", true, "publish a NodeResourceTopology, unless --features=false; if not, its CRD need not exist")
	f.Func("topology-exclude", "`[node=]resource` to leave out of the topology, on one node or on all; repeatable", o.addExclusion)
	f.StringVar(&o.configFile, "kubelet-config", "", "the kubelet's --config `file`; with no source given, the plugin reads config.yaml in the kubelet's root directory")
	f.StringVar(&o.configDir, "kubelet-config-dir", "", "the kubelet's --config-dir, a `directory` of drop-in files")
	f.StringVar(&o.configz, "kubelet-configz", "", "the kubelet's `host:port`, to ask its /configz in place of the files")
	f.StringVar(&o.explicit.Policy, "topology-manager-policy", "", "the kubelet's `policy`, to publish without reading its settings")
	f.StringVar(&o.explicit.Scope, "topology-manager-scope", "", "the `scope` that goes with --topology-manager-policy, if not container")
}

// addExclusion parses one --topology-exclude, such as "hugepages-1Gi" or "worker-1=example.com/gpu".
func (o *topologyOptions) addExclusion(value string) error {
	node, resource, found := strings.Cut(value, "=")
	if !found {
		node, resource = "*", value
	}
	if node != "*" && len(validation.IsDNS1123Subdomain(node)) > 0 {
		return fmt.Errorf("%q is neither * nor the name of a node", node)
	}
	if len(validation.IsQualifiedName(resource)) > 0 {
		return fmt.Errorf("%q is not the name of a resource", resource)
	}
	o.exclude[node] = append(o.exclude[node], resource)
	return nil
}

func (o *topologyOptions) validate() error {
	if o.explicit.Policy == "" && o.explicit.Scope != "" {
		return errors.New("--topology-manager-scope needs --topology-manager-policy")
	}
	_, err := o.explicit.Complete() // It rejects the values that the kubelet would reject.
	return err
}

// source returns where to read the topology manager's settings. If no flag names a source, the companion uses what the plugin has read.
func (o *topologyOptions) source(plugin settings.Plugin, server *rest.Config) (settings.Source, error) {
	switch {
	case o.explicit.Policy != "":
		return settings.Fixed(o.explicit), nil
	case o.configz != "":
		return settings.Configz(o.configz, server)
	case o.configFile != "" || o.configDir != "":
		return settings.Files(o.configFile, o.configDir), nil
	default:
		return settings.Reported(plugin), nil
	}
}
