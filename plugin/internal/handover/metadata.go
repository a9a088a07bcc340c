package handover

import (
	"encoding/json"
	"path"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// metadataRoot is where a container finds the attributes of its devices. KubeVirt reads them there (KEP-5304).
const metadataRoot = "/var/run/kubernetes.io/dra-device-attributes"

// deviceMetadata is the JSON file that describes the devices of one request of a claim, in the format of that KEP.
type deviceMetadata struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name       string `json:"name"`
		Namespace  string `json:"namespace"`
		UID        string `json:"uid"`
		Generation int    `json:"generation"`
	} `json:"metadata"`
	PodClaimName string            `json:"podClaimName,omitempty"`
	Requests     []requestMetadata `json:"requests"`
}

type requestMetadata struct {
	Name    string          `json:"name"`
	Devices []shareMetadata `json:"devices"`
}

type shareMetadata struct {
	Driver     string               `json:"driver"`
	Pool       string               `json:"pool"`
	Name       string               `json:"name"`
	Attributes map[string]attribute `json:"attributes"`
}

type attribute struct {
	String *string `json:"string,omitempty"`
	Int    *int64  `json:"int,omitempty"`
}

// metadataOf returns the file that describes a request's devices. A [ledger.Claim] stands for one request of a ResourceClaim, and its
// Results are the shares that were allocated for that request.
func metadataOf(c *ledger.Claim) []byte {
	m := deviceMetadata{
		APIVersion:   "metadata.resource.k8s.io/v1alpha1",
		Kind:         "DeviceMetadata",
		PodClaimName: c.PodClaimName,
		Requests:     []requestMetadata{{Name: c.Request}},
	}
	m.Metadata.Name, m.Metadata.Namespace, m.Metadata.UID, m.Metadata.Generation = c.Name, c.Namespace, c.UID, 1
	for _, result := range c.Results {
		attributes := map[string]attribute{}
		for name, value := range result.Attributes.Texts {
			attributes[name] = attribute{String: &value}
		}
		for name, value := range result.Attributes.Numbers {
			attributes[name] = attribute{Int: &value}
		}
		m.Requests[0].Devices = append(m.Requests[0].Devices, shareMetadata{deviceid.Driver, result.Pool, result.Name(), attributes})
	}
	content, _ := json.Marshal(m) // Plain data cannot fail.
	return content
}

// metadataPath returns where a container finds the file that [metadataOf] returns.
func metadataPath(c *ledger.Claim) string {
	dir := path.Join(metadataRoot, "resourceclaims", c.Name)
	if c.PodClaimName != "" { // The claim was made from a template, and so has a generated name. This is the pod's own name for it.
		dir = path.Join(metadataRoot, "resourceclaimtemplates", c.PodClaimName)
	}
	return path.Join(dir, c.Request, deviceid.Driver+"-metadata.json")
}
