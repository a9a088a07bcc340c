package deviceid

import (
	"strconv"
	"strings"
)

const (
	shareMark = "::"
	hashMark  = "~"
	// maxBare leaves room for "::9999" within the kubelet's 63 characters.
	maxBare    = 57
	hashLength = 16
)

// All is the ID of the one device of a policy with allocation: All.
const All = "all"

// New returns the ID for name. That is name itself if it is short and plain, and
// otherwise its beginning, a tilde and a hash of the whole.
func New(name string) string {
	plain := plainText(name)
	if plain == name && len(name) <= maxBare && !strings.HasSuffix(name, ":") {
		return name
	}
	keep := min(len(plain), maxBare-len(hashMark)-hashLength)
	return plain[:keep] + hashMark + hash(name)
}

func isLowerOrDigit(r rune) bool { return ('a' <= r && r <= 'z') || ('0' <= r && r <= '9') }

// plainText puts _ in place of each character that an ID may not have.
func plainText(name string) string {
	plain := strings.Map(func(r rune) rune {
		if isLowerOrDigit(r) || ('A' <= r && r <= 'Z') || strings.ContainsRune("/._:@+-", r) {
			return r
		}
		return '_'
	}, name)
	return strings.ReplaceAll(plain, shareMark, "__")
}

// MayStartWith reports whether the name that an ID was made from may start with prefix.
// An ID that has a hash shows only the beginning of its name.
func MayStartWith(id, prefix string) bool {
	shown, _, hashed := strings.Cut(id, hashMark)
	prefix = plainText(prefix)
	return strings.HasPrefix(shown, prefix) || (hashed && strings.HasPrefix(prefix, shown))
}

// USBNames returns the two names that a USB device can have: the usual name, and the twin name for when another device has the same
// serial number. With no serial, the two names are the same.
func USBNames(serial, port string) (usual, twin string) {
	if serial == "" {
		return "usb@" + port, "usb@" + port
	}
	// Escaping keeps a serial from spelling another device's name.
	usual = "usb:" + strings.NewReplacer("%", "%25", "@", "%40", "/", "%2F").Replace(serial)
	return usual, usual + "@" + port
}

// Share returns the kubelet's ID for share n of a device, counting from 0.
func Share(device string, n int) string {
	if n == 0 {
		return device
	}
	return device + shareMark + strconv.Itoa(n)
}

// Split returns the device that a share belongs to, and the share's number.
func Split(share string) (device string, n int) {
	device, suffix, _ := strings.Cut(share, shareMark)
	n, _ = strconv.Atoi(suffix) // The first share has no suffix, which gives 0.
	return device, n
}
