package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/kubename"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Holder records who has some devices. It stands for one allocation of the device-plugin API (one container's devices of one resource), or
// for one request of a ResourceClaim.
type Holder struct {
	// Token identifies the holder. It is empty if an earlier release or another plugin made the holder.
	Token string `json:"token,omitempty"`
	// Pods has the one pod of an allocation, or all the pods that use a claim. For an allocation it is empty until the kubelet's checkpoint
	// names the pod, since the Allocate call does not.
	Pods []Pod `json:"pods,omitempty"`
	// Container is empty for a claim.
	Container string `json:"container,omitempty"`
	Claim     *Claim `json:"claim,omitempty"`
	// CDI is true if the holder's containers get their files through CDI.
	CDI bool `json:"cdi,omitempty"`
	// Devices has a record of each device that is held, with the Numbers of the shares that the holder has of it.
	Devices []Holding `json:"devices"`

	// Released is true once the kubelet no longer lists the holder. The holder then lasts as long as its containers do.
	Released bool `json:"released,omitempty"`
	// Resumed is true if the pod had ended and has a sandbox again. It is cleared once no other holder has the hardware.
	Resumed bool `json:"resumed,omitempty"`
	// Refusal says why the holder's namespace may not use the devices. It is empty if the namespace may, or if the holder ran before the
	// restriction came.
	Refusal string `json:"refusal,omitempty"`
	// Since is when the holder was first recorded.
	Since time.Time `json:"since,omitzero"`
	// Events maps a device number, such as "c188:0", to udev's properties, so that a container can be told when that device has gone.
	Events map[string][]string `json:"events,omitempty"`
}

// Pod is a pod that has a holder's devices.
type Pod struct {
	UID string `json:"uid"`
	// Namespace and Name are empty until the runtime or a claim has given them.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Boot is the ID of the last boot in which the runtime ran the pod.
	Boot string `json:"boot,omitempty"`
	// Started is true if the runtime has made a container with the devices.
	Started       bool `json:"started,omitempty"`
	Ended         bool `json:"ended,omitempty"`
	UserNamespace bool `json:"userNamespace,omitempty"`
}

// Claim is one request of a ResourceClaim, and what its containers get besides device files.
type Claim struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// PodClaimName is set for a claim that was made from a template.
	PodClaimName string `json:"podClaimName,omitempty"`
	Request      string `json:"request"`
	// Boot is the ID of the last boot in which the claim was prepared.
	Boot    string            `json:"boot,omitempty"`
	Results []Result          `json:"results"`
	Mounts  []policy.Mount    `json:"mounts,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// VendorCDI lists qualified names in vendors' CDI specs, as in [device.Grant].
	VendorCDI []string `json:"vendorCDI,omitempty"`
}

// IsNamed reports whether pods ask for the claim by its name. Any other claim was made for one pod, and goes with it.
func (c *Claim) IsNamed() bool { return c.PodClaimName == "" && !c.isForExtendedResource() }

// isForExtendedResource reports whether the scheduler made the claim. It names such requests container-<n>-request-<n>.
func (c *Claim) isForExtendedResource() bool {
	return strings.HasPrefix(c.Request, "container-") && strings.Contains(c.Request, "-request-")
}

// Result is one device of a ResourceSlice, which stands for one share of a nodefit device.
type Result struct {
	device.Ref
	Number     int               `json:"number,omitempty"` // which of the device's shares it is, counting from 0
	Pool       string            `json:"pool"`
	Attributes device.Attributes `json:"attributes,omitzero"`
}

// Name returns the share's name in the ResourceSlice.
func (r *Result) Name() string { return deviceid.DRAName(r.ID, r.Number) }

// key identifies the holder, wherever its record comes from. It is the token if there is one, and tokens sort by time. Otherwise it is
// /<claim UID>/<request> for a claim, and /<pod UID>/<container>/<shares> for an allocation. An allocation with no token always has
// exactly one pod, as [Holder.valid] checks.
func (h *Holder) key() string {
	switch {
	case h.Token != "":
		return h.Token
	case h.Claim != nil:
		return "/" + h.Claim.UID + "/" + h.Claim.Request
	}
	return "/" + h.Pods[0].UID + "/" + h.Container + h.shares()
}

// shares returns the same text for all holders that have the same shares.
func (h *Holder) shares() (text string) {
	for _, held := range h.Devices {
		text += fmt.Sprint("/", held.Ref, held.Numbers)
	}
	return text
}

func sortHolders(holders []Holder) {
	slices.SortFunc(holders, func(a, b Holder) int { return strings.Compare(a.key(), b.key()) })
}

// hasEnded reports whether all the holder's pods have ended. It is false while no pod is known.
func (h *Holder) hasEnded() bool {
	return len(h.Pods) > 0 && !slices.ContainsFunc(h.Pods, func(pod Pod) bool { return !pod.Ended })
}

// holds reports whether the devices are still kept for the holder. A claim holds them even after its pods have ended, since the kubelet can
// give a prepared claim to a further pod without asking.
func (h *Holder) holds() bool { return h.Claim != nil || !h.hasEnded() }

// HasUserNamespace reports whether a pod of the holder has a user namespace and has not ended.
func (h *Holder) HasUserNamespace() bool {
	return slices.ContainsFunc(h.Pods, func(pod Pod) bool { return pod.UserNamespace && !pod.Ended })
}

// HasUdev reports whether the holder was given a device with udev: true.
func (h *Holder) HasUdev() bool {
	return slices.ContainsFunc(h.Devices, func(held Holding) bool { return held.Udev })
}

// String names the holder for a message: "a pod", "pod lab/logger" or "pod lab/logger, through claim stick". Of several pods, it prefers
// one that has not ended.
func (h *Holder) String() string {
	const unnamed = "a pod"
	name := unnamed
	for _, pod := range h.Pods {
		if pod.Name == "" {
			continue
		}
		if name == unnamed || !pod.Ended {
			name = "pod " + pod.Namespace + "/" + pod.Name
		}
	}
	if h.Claim != nil {
		name += ", through claim " + h.Claim.Name
	}
	return name
}

// clone returns a copy whose pods and devices may be changed.
func (h *Holder) clone() Holder {
	c := *h
	c.Pods, c.Devices = slices.Clone(h.Pods), slices.Clone(h.Devices)
	for i := range c.Devices {
		held := &c.Devices[i]
		held.Files, held.Whole, held.Paths = maps.Clone(held.Files), slices.Clone(held.Whole), slices.Clone(held.Paths)
	}
	return c
}

func cloneHolders(holders []Holder) []Holder {
	var clones []Holder
	for i := range holders {
		clones = append(clones, holders[i].clone())
	}
	return clones
}

// valid checks the names that become parts of paths and of CDI names.
func (h *Holder) valid() error {
	var names []string
	if h.Token != "" {
		names = append(names, h.Token)
	}
	if c := h.Claim; c != nil {
		names = append(names, c.UID, c.Namespace, c.Name, c.Request)
		if c.PodClaimName != "" {
			names = append(names, c.PodClaimName)
		}
	} else if h.Token == "" && len(h.Pods) != 1 {
		return fmt.Errorf("an allocation for container %.64q has %d pods", h.Container, len(h.Pods))
	}
	for _, name := range names {
		if !kubename.IsDomain(name) {
			return fmt.Errorf("%.64q is not a valid name", name)
		}
	}
	for _, held := range h.Devices {
		if !kubename.IsResourceName(held.Resource) || len(held.Numbers) == 0 {
			return fmt.Errorf("%.64q is no resource of which shares are held", held.Resource)
		}
	}
	return nil
}

// holding returns the holder's record of a device. The holder must have that device.
func (h *Holder) holding(ref device.Ref) *Holding {
	return &h.Devices[slices.IndexFunc(h.Devices, func(held Holding) bool { return held.Ref == ref })]
}
