// Package claim reads ResourceClaims for the plugin.
package claim

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/internal/deviceid"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	lookupTimeout = 20 * time.Second
	// podClaimAnnotation is on a claim that was made from a template. It has the name by which the pod's spec refers to the claim.
	podClaimAnnotation = "resource.kubernetes.io/pod-claim-name"
)

// resourceClaim declares the fields of a ResourceClaim that the companion reads. The type in k8s.io/api would link all core types into
// the companion.
type resourceClaim struct {
	Metadata struct {
		UID         string            `json:"uid"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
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
	Client rest.Interface
	Node   string
}

// Allocation returns what a claim has been allocated from nodefit's pools on the node, or nil if there is no such claim.
func (r Reader) Allocation(ctx context.Context, namespace, name string) (*nodefitv1.Allocation, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	result := r.Client.Get().AbsPath("/apis/resource.k8s.io/v1").Namespace(namespace).Resource("resourceclaims").Name(name).Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error has been checked.
	var c resourceClaim
	if err := json.Unmarshal(body, &c); err != nil {
		return nil, err
	}
	return c.allocationOn(r.Node), nil
}

func (c *resourceClaim) allocationOn(node string) *nodefitv1.Allocation {
	a := &nodefitv1.Allocation{Uid: c.Metadata.UID, PodClaimName: c.Metadata.Annotations[podClaimAnnotation]}
	for _, user := range c.Status.ReservedFor {
		if user.APIGroup == "" && user.Resource == "pods" {
			a.Pods = append(a.Pods, &nodefitv1.PodReference{Name: user.Name, Uid: user.UID})
		}
	}
	for _, result := range c.Status.Allocation.Devices.Results {
		// nodefit's pools have names such as node-1/zigbee.example.com.
		if result.Driver == deviceid.Driver && strings.HasPrefix(result.Pool, node+"/") {
			a.Results = append(a.Results, &nodefitv1.AllocationResult{
				Request: result.Request, Pool: result.Pool, Device: result.Device, AdminAccess: result.AdminAccess,
			})
		}
	}
	return a
}
