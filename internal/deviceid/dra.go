package deviceid

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/kubename"
)

// This file defines the names by which DRA knows nodefit's resources and devices. ResourceClaims store them, so they can never change.

const (
	// Driver is the name of the DRA driver.
	Driver = policy.Domain
	// ResourceAttribute tells the devices of one resource from those of another. A DeviceClass selects on it.
	ResourceAttribute = "resource"
	// MultusAttribute holds a network function's address.
	MultusAttribute = "k8s.cni.cncf.io/deviceID"

	maxDomainLength    = 253
	maxAttributeLength = 64
)

// Label returns a DNS label of at most 57 characters that is unique to text: its readable beginning, and a hash of the whole.
// So usb:0001 gives usb-0001-<hash>, where the hash has 16 hex digits. A text with no letter or digit gives only the hash.
func Label(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !isLowerOrDigit(r) })
	readable := strings.Join(words, "-")
	if readable == "" {
		return hash(text)
	}
	// maxBare is 57, which leaves room for a share's number within the 63 characters of a DNS label.
	if longest := maxBare - len("-") - hashLength; len(readable) > longest {
		readable = strings.TrimSuffix(readable[:longest], "-")
	}
	return readable + "-" + hash(text)
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:hashLength/2])
}

// Class returns the name of a resource's DeviceClass: zigbee.example.com for example.com/zigbee. A name that is no DNS label is replaced by
// its [Label], as in my-gpu-<hash>.example.com for example.com/My_GPU. If the result is too long, it is the Label of the whole resource.
func Class(resource string) string {
	domain, name, _ := strings.Cut(resource, "/")
	if !kubename.IsDomain(name) || strings.Contains(name, ".") {
		name = Label(name)
	}
	if class := name + "." + domain; len(class) <= maxDomainLength {
		return class
	}
	return Label(resource)
}

// Pool returns the name of the pool that has a resource's devices on a node, such as node-1/zigbee.example.com.
func Pool(node, resource string) string {
	class := Class(resource)
	if len(class) > kubename.MaxLength { // That limit is 63 characters, far below the 253 that a class may have.
		class = Label(resource)
	}
	return node + "/" + class
}

// IsPoolOf reports whether a pool belongs to a resource, on any node.
func IsPoolOf(pool, resource string) bool {
	afterNode := Pool("", resource) // such as /zigbee.example.com
	return strings.HasSuffix(pool, afterNode)
}

// DRAName returns the name in a ResourceSlice of share n of a device: its [Label] for share 0, then <label>-1 and so on.
// A device has one share for each container that may hold it at once.
func DRAName(device string, n int) string { return DRAShare(Label(device), n) }

// DRAShare is [DRAName] for a device whose [Label] is known.
func DRAShare(label string, n int) string {
	if n == 0 {
		return label
	}
	return label + "-" + strconv.Itoa(n)
}

// SplitDRAName returns the [Label] of the device that a name in a ResourceSlice stands for, and the share's number.
func SplitDRAName(name string) (label string, n int) {
	dash := strings.LastIndexByte(name, '-')
	if dash < 0 {
		return name, 0
	}
	label, suffix := name[:dash], name[dash+1:]
	if len(suffix) >= hashLength { // This is the label's hash, even if it has only digits.
		return name, 0
	}
	n, err := strconv.Atoi(suffix)
	if err != nil || DRAShare(label, n) != name { // DRAShare writes no suffix such as -0 or -01.
		return name, 0
	}
	return label, n
}

// Attribute returns a text as the value of a device's attribute, which has at most 64 bytes. A longer one becomes its
// beginning, a tilde and a hash of the whole.
func Attribute(text string) string {
	if len(text) <= maxAttributeLength {
		return strings.ToValidUTF8(text, "?")
	}
	return strings.ToValidUTF8(text[:maxAttributeLength-len(hashMark)-hashLength], "") + hashMark + hash(text)
}
