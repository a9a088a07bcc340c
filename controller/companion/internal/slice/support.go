package slice

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"

	"github.com/nodefit/nodefit/controller/internal/mirror"
)

const (
	checkTimeout = 5 * time.Second
	// maxNodeName leaves room for a resource in the names of pools and slices.
	maxNodeName = 188
)

// oldestKubelet is the first version with DRA that does not deadlock once its connection to a driver has been idle for 30 minutes.
var oldestKubelet = version.MajorMinor(1, 34).WithPatch(2)

// Unsupported says why a node cannot serve DRA, or returns "". It makes two requests.
func Unsupported(ctx context.Context, objects dynamic.Interface, node string) string {
	if len(node) > maxNodeName {
		return fmt.Sprintf("the node's name has %d characters, and under DRA the limit is %d", len(node), maxNodeName)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// List the node's ResourceSlices, only to see whether the API exists. ResourceVersion "0" lets the API server answer from its cache.
	_, err := objects.Resource(Resource).List(ctx, metav1.ListOptions{
		Limit: 1, ResourceVersion: "0", FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if apierrors.IsNotFound(err) {
		return "the cluster has no DRA: it does not serve " + Resource.GroupVersion().String() + ", which takes Kubernetes 1.34"
	} else if err != nil {
		return "cannot tell whether the cluster has DRA: " + err.Error()
	}
	nodes, err := objects.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}).
		List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: mirror.Named(node).String()})
	if err != nil {
		return "cannot read the kubelet's version: " + err.Error()
	}
	for _, n := range nodes.Items {
		text, _, _ := unstructured.NestedString(n.Object, "status", "nodeInfo", "kubeletVersion")
		if v, err := version.ParseGeneric(text); err == nil && v.LessThan(oldestKubelet) {
			return fmt.Sprintf("the kubelet is %s, and DRA takes %s or later", v, oldestKubelet)
		}
	}
	return ""
}
