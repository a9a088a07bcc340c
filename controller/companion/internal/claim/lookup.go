// Package claim reads ResourceClaims for the plugin.
package claim

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/nodefit/nodefit/internal/deviceid"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	lookupTimeout = 20 * time.Second
	// podClaimAnnotation is on a claim that was made from a template.
	podClaimAnnotation = "resource.kubernetes.io/pod-claim-name"
)

var resourceClaims = schema.GroupVersionResource{Group: "resource.k8s.io", Version: "v1", Resource: "resourceclaims"}

// resourceClaim has the fields of a ResourceClaim that the companion reads. The type in k8s.io/api would link all core types into it.
type resourceClaim struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		ReservedFor []struct {
			APIGroup string `json:"apiGroup"`
			Resource string `json:"resource"`
			Name     string `json:"name"`
			UID      string `json:"uid"`
		} `json:"reservedFor"`
		Allocation struct {
			Devices struct {
				Results []struct {
					Request     string `json:"request"`
					Driver      string `json:"driver"`
					Pool        string `json:"pool"`
					Device      string `json:"device"`
					AdminAccess bool   `json:"adminAccess"`
				} `json:"results"`
			} `json:"devices"`
		} `json:"allocation"`
	} `json:"status"`
}

// Reader reads the claims of one node.
type Reader struct {
	Objects dynamic.Interface
	Node    string
}

// Allocation returns what a claim has been allocated from nodefit's pools on the node, or nil if there is no such claim.
func (r Reader) Allocation(ctx context.Context, namespace, name string) (*nodefitv1.Allocation, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	object, err := r.Objects.Resource(resourceClaims).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var c resourceClaim
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &c); err != nil {
		return nil, err
	}
	a := &nodefitv1.Allocation{Uid: string(c.UID), PodClaimName: c.Annotations[podClaimAnnotation]}
	for _, user := range c.Status.ReservedFor {
		if user.APIGroup == "" && user.Resource == "pods" {
			a.Pods = append(a.Pods, &nodefitv1.PodReference{Name: user.Name, Uid: user.UID})
		}
	}
	for _, result := range c.Status.Allocation.Devices.Results {
		if result.Driver == deviceid.Driver && strings.HasPrefix(result.Pool, r.Node+"/") {
			a.Results = append(a.Results, &nodefitv1.AllocationResult{
				Request: result.Request, Pool: result.Pool, Device: result.Device, AdminAccess: result.AdminAccess,
			})
		}
	}
	return a, nil
}
