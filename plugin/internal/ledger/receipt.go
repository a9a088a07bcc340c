package ledger

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/cri"
)

// A receipt is a holder's record in a form that travels with its containers: an annotation under the device-plugin API, which the
// kubelet also keeps in its checkpoint, and an environment variable under DRA, since CDI has no annotations. The runtime therefore says
// what each container was given, whatever has become of the ledger.

// maxReceipt keeps a receipt below the kernel's limit for one environment variable. A longer record is sent without its devices and claim.
const maxReceipt = 100 << 10

// Plugin is one installation of the plugin on a node.
type Plugin struct {
	StateDir string
}

// Name tells this installation's files and receipts from those of another installation.
func (p Plugin) Name() string { return checksum(path.Clean(p.StateDir)) }

func checksum(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }

// newToken returns a token, the unique ID of a holder in the ledger and in its receipts. Tokens sort by time.
func newToken(now time.Time) string {
	return fmt.Sprintf("%016x%s", now.UnixNano(), strings.ToLower(rand.Text()[:6]))
}

// Annotation returns the key of the annotation with the receipt for a resource.
func (p Plugin) Annotation(resource string) string { return p.annotationPrefix() + checksum(resource) }

func (p Plugin) annotationPrefix() string { return policy.Domain + "/holder-" + p.Name() + "-" }

// Variable returns the name of the variable with the receipt for a claim's request.
func (h *Holder) Variable() string {
	return cri.VariableFor(path.Join(cri.ClaimsDir, h.metadataName()))
}

// ClaimsDir returns the directory of the files that the containers of claims mount.
func (p Plugin) ClaimsDir() string { return path.Join(p.StateDir, cri.ClaimsDir) }

// MetadataFile returns the file that the containers of a claim's request mount. The mount proves that a container has the request: a pod
// can set any variable, but cannot mount this file.
func (p Plugin) MetadataFile(h *Holder) string { return path.Join(p.ClaimsDir(), h.metadataName()) }

// metadataName names the file after the token. A holder from an earlier release has none, and uses its claim and request.
func (h *Holder) metadataName() string {
	if h.Token == "" {
		return path.Join(h.Claim.UID, h.Claim.Request+".json")
	}
	return h.Token + ".json"
}

// Receipt returns the holder's receipt.
func (h *Holder) Receipt() string {
	content, _ := json.Marshal(Holder{Token: h.Token, Claim: h.Claim, CDI: h.CDI, Devices: h.Devices, Since: h.Since}) // Plain data cannot fail.
	if len(content) > maxReceipt {
		content, _ = json.Marshal(Holder{Token: h.Token, CDI: h.CDI, Since: h.Since})
	}
	return string(content)
}

// parseReceipt returns the holder in a receipt, or the zero Holder if the text is not a valid receipt.
func parseReceipt(text string) Holder {
	var h Holder
	if json.Unmarshal([]byte(text), &h) != nil || h.valid() != nil {
		return Holder{}
	}
	return h
}

// tokenOf returns the token in a receipt that the plugin has written, without the cost of parsing the rest. Token is the first field of
// Holder, so it starts the text.
func tokenOf(receipt string) string {
	rest, found := strings.CutPrefix(receipt, `{"token":"`)
	if !found {
		return ""
	}
	token, _, _ := strings.Cut(rest, `"`)
	return token
}

// receiptsOf returns the holders whose receipts a container carries, so that the caller can restore those that the ledger has lost.
//
// It saves parsing a receipt if recorded has that holder and knows its pods, since the receipt would add nothing. It also leaves out a
// receipt that was cut to fit maxReceipt, which has neither Devices nor Claim.
func (p Plugin) receiptsOf(c *cri.Container, recorded holderSet) (holders []Holder) {
	// The receipts of the device-plugin API are annotations.
	for key, text := range c.Annotations {
		if recorded.withPods(tokenOf(text)) != nil || !strings.HasPrefix(key, p.annotationPrefix()) {
			continue
		}
		if h := parseReceipt(text); len(h.Devices) > 0 {
			h.Container = c.Name
			holders = append(holders, h)
		}
	}
	// A claim's receipt is a variable, and counts only if the container also mounts that claim's metadata file.
	claimsDir := p.ClaimsDir()
	for _, mount := range c.Mounts {
		token := strings.TrimSuffix(path.Base(mount), ".json")
		if recorded.withPods(token) != nil || path.Dir(mount) != claimsDir {
			continue
		}
		if h := parseReceipt(c.Env[cri.VariableFor(mount)]); h.Claim != nil && p.MetadataFile(&h) == mount {
			holders = append(holders, h)
		}
	}
	return holders
}

// isMadeFor reports whether a container was made with a holder's devices.
//
// For a claim, the container must be in the claim's namespace and mount the request's metadata file. For an allocation of the device-plugin
// API, it must be the one that the holder names, and must not carry another holder's receipt for the resource.
func (p Plugin) isMadeFor(h *Holder, pod *cri.Pod, c *cri.Container) bool {
	if h.Claim != nil {
		if pod.Namespace == h.Claim.Namespace && h.isMountedBy(c) {
			return true
		}
		// Unread is set if the container could not be inspected. If its mounts are unknown, it may have any of its pod's claims.
		return c.Unread != "" && len(c.Mounts) == 0 && slices.ContainsFunc(h.Pods, func(own Pod) bool { return own.UID == pod.UID })
	}
	// An allocation has one pod, and all its devices are of one resource.
	isNamedContainer := len(h.Pods) > 0 && h.Pods[0].UID == pod.UID && h.Container == c.Name
	if !isNamedContainer || len(h.Devices) == 0 {
		return false
	}
	receipt := c.Annotations[p.Annotation(h.Devices[0].Resource)]
	if receipt == "" { // An earlier release, or another plugin, has admitted the pod.
		return true
	}
	return h.Token != "" && strings.Contains(receipt, h.Token)
}

// isMountedBy reports whether a container mounts the metadata file of a claim's request. It compares only the end of the path, since the
// runtime may have resolved a symlink in the state directory's path.
func (h *Holder) isMountedBy(c *cri.Container) bool {
	for _, mount := range c.Mounts {
		const dir = "/" + cri.ClaimsDir + "/"
		if strings.Contains(mount, dir) && strings.HasSuffix(mount, dir+h.metadataName()) {
			return true
		}
	}
	return false
}

// A podContainer is a container as the runtime lists it, with its pod.
type podContainer struct {
	pod *cri.Pod
	*cri.Container
}

// containersMadeFor returns the containers that were made with a holder's devices, in order of their pods' UIDs.
func (p Plugin) containersMadeFor(h *Holder, runtime *cri.Snapshot) (containers []podContainer) {
	for _, pod := range runtime.Pods {
		for _, c := range pod.Containers {
			if p.isMadeFor(h, pod, c) {
				containers = append(containers, podContainer{pod, c})
			}
		}
	}
	slices.SortStableFunc(containers, func(a, b podContainer) int { return strings.Compare(a.pod.UID, b.pod.UID) })
	return containers
}

// anyIsUp reports whether one of some containers runs or is about to.
func anyIsUp(containers []podContainer) bool {
	return slices.ContainsFunc(containers, podContainer.isUp)
}

// isUp reports whether the container runs, or has been created in a live pod and so is about to run.
func (c podContainer) isUp() bool {
	return c.State == cri.Running || c.State == cri.Created && c.pod.Alive
}
