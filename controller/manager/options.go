package manager

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/version"
)

// clusterFlags are the flags that the controller shares with its subcommands prune, ungate and uninstall.
type clusterFlags struct {
	fleet.Install // It has Namespace, Instance, and the With... switches for optional parts.

	kubeconfig string
}

func addClusterFlags(flags *program.Flags) *clusterFlags {
	f := &clusterFlags{}
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file`; without it $KUBECONFIG, ~/.kube/config, then the pod's service account")
	flags.StringVar(&f.Namespace, "namespace", "nodefit", "`namespace` of the nodes' own reports and of the leader's lease")
	flags.StringVar(&f.Instance, "instance", "", "`name` that keeps this installation's records on Nodes apart from others'")
	flags.BoolVar(&f.WithFeatures, "features", true, "serve features and rules; turn it off where Node Feature Discovery does")
	flags.BoolVar(&f.WithTopology, "topology", true, "delete the NodeResourceTopology of a Node that is gone, unless --features=false")
	flags.BoolVar(&f.WithDRA, "dra", true, "keep a DeviceClass for each resource that is served through DRA")
	return f
}

// server checks the flags, and returns how to reach the API server.
func (f *clusterFlags) server() (*rest.Config, error) {
	if len(validation.IsDNS1123Label(f.Namespace)) > 0 {
		return nil, program.UsageError{Err: fmt.Errorf("--namespace: %q is not the name of a namespace", f.Namespace)}
	}
	// The instance becomes the first part of the prefix of annotations on Nodes, as it does in Node Feature Discovery.
	if f.Instance != "" && len(validation.IsDNS1123Subdomain(f.Instance+".nfd.node.kubernetes.io")) > 0 {
		return nil, program.UsageError{Err: fmt.Errorf("--instance: %q must be lower-case letters and digits, with '-' and '.' between", f.Instance)}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// With MigrationRules, client-go would copy a kubeconfig from its legacy place to ~/.kube/config.
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	server, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil /* overrides */).ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, program.UsageError{Err: fmt.Errorf("no cluster to talk to: give --kubeconfig, or run %s in a pod", name)}
	case err != nil:
		return nil, fmt.Errorf("load kubeconfig: %w", err)
	}
	// name is the program's. The API server also derives the field manager's name from the user agent.
	server.UserAgent = name + "/" + version.String()
	return server, nil
}

func (f *clusterFlags) clients() (fleet.Clients, error) {
	server, err := f.server()
	if err != nil {
		return fleet.Clients{}, err
	}
	return fleet.NewClients(server)
}
