package cli

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/go-logr/logr"
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/version"
)

// cluster holds the clients for one cluster. Creating it sends no request.
type cluster struct {
	// WithWatch gives a cluster the methods Get, List, Patch and Watch.
	client.WithWatch
	// clients has a REST client for each API group. Package fleet, which holds the controller's caches, lists objects through them.
	clients fleet.Clients
	// namespace comes from --namespace, or else from the kubeconfig context.
	namespace string
	// warnOf prints that an object cannot be decoded in full.
	warnOf func(fleet.DecodeError)
}

// connect makes the clients for the cluster that the kubeconfig and kubectl's flags name.
func (a *app) connect() (*cluster, error) {
	server, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	server = rest.CopyConfig(server)
	server.UserAgent = "kubectl-nodefit/" + version.String()
	server.QPS = -1 // Leave rate limiting to the API server.
	server.WarningHandlerWithContext = rest.NoWarnings{}
	c := &cluster{warnOf: func(fault fleet.DecodeError) { a.warn("%s", fault) }}
	scheme := runtime.NewScheme()
	err = errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), nfd.AddToScheme(scheme), nrt.AddToScheme(scheme))
	if err != nil {
		return nil, err
	}
	c.WithWatch, err = client.NewWithWatch(server, client.Options{Scheme: scheme, Log: logr.FromSlogHandler(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	c.clients, err = fleet.NewClients(server)
	if err != nil {
		return nil, err
	}
	c.namespace, _, err = a.kube.ToRawKubeConfigLoader().Namespace()
	return c, err
}

// withCluster returns a command's RunE, which connects to the cluster and then calls run.
func (a *app) withCluster(run func(ctx context.Context, c *cluster, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// ours says where to list all the objects of one of nodefit's own API resources, such as "devicepolicies".
func (c *cluster) ours(resource string) fleet.Source {
	return fleet.Source{Client: c.clients.Nodefit, Resource: resource, OnFault: c.warnOf}
}

var nodeKind = corev1.SchemeGroupVersion.WithKind("Node")

// complete returns a shell completion that offers the names of the objects of a kind.
func (a *app) complete(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		c, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		if err := c.List(cmd.Context(), &list, client.InNamespace(c.namespace)); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		for _, item := range list.Items {
			if strings.HasPrefix(item.Name, prefix) {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
