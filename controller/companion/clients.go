package companion

import (
	"errors"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodefit/nodefit/internal/version"
)

// clients share one connection to the API server.
type clients struct {
	objects  dynamic.Interface
	metadata metadata.Interface
	// slices is for ResourceSlices, and claims for ResourceClaims. They have a higher rate limit, since pods wait for their requests.
	slices dynamic.Interface
	claims rest.Interface
}

func newClients(config *rest.Config) (*clients, error) {
	config.UserAgent = "nodefit-companion/" + version.String()
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	objectMetadata, err := metadata.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	quickConfig := dynamic.ConfigFor(config)
	quickConfig.AcceptContentTypes = "application/json"
	quickConfig.QPS, quickConfig.Burst = 100, 1000
	quick, err := rest.UnversionedRESTClientForConfigAndClient(quickConfig, connection)
	if err != nil {
		return nil, err
	}
	return &clients{objects: objects, metadata: objectMetadata, slices: dynamic.New(quick), claims: quick}, nil
}

// restConfig reads the kubeconfig file if one is named, and otherwise uses the pod's service account. It never falls back to
// ~/.kube/config, which has a person's credentials and not a node's.
func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("--kubeconfig is required outside a pod")
	}
	return config, err
}
