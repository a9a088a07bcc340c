package testenv

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/client-go/rest"
)

// newRawClient returns a REST client that deals in paths and bytes. Typed clients would be linked into every test binary.
func newRawClient(config *rest.Config) (*rest.RESTClient, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.NegotiatedSerializer = startTimeout, scheme.Codecs.WithoutConversion()
	return rest.UnversionedRESTClientFor(config)
}

// ready returns nil once the API server is ready and has made the namespace default.
func ready(ctx context.Context, client rest.Interface) error {
	if err := client.Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
		return err
	}
	return client.Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error()
}

// installCRDs creates those of the chart's CRDs that are missing, and waits until discovery lists them.
func installCRDs(ctx context.Context, client rest.Interface) error {
	dir, err := Path("deployment/helm/nodefit/files/crds")
	if err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		create := client.Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").SetHeader("Content-Type", "application/yaml")
		err := create.Body(filepath.Join(dir, file.Name())).Do(ctx).Error() // Body reads the file.
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return Poll(ctx, startTimeout, func() error {
		// This Accept header asks for aggregated discovery, which lists the resources of all groups in one reply.
		discovery, err := client.Get().AbsPath("/apis").
			SetHeader("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").
			DoRaw(ctx)
		if err != nil {
			return err
		}
		for _, file := range files {
			// controller-gen names a file <group>_<plural>.yaml.
			_, plural, _ := strings.Cut(strings.TrimSuffix(file.Name(), ".yaml"), "_")
			if !bytes.Contains(discovery, fmt.Appendf(nil, `"resource":%q`, plural)) {
				return fmt.Errorf("discovery does not list %s", plural)
			}
		}
		return nil
	})
}
