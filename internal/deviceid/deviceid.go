package deviceid

import (
	"strconv"
	"strings"
)

const (
	// shareMark comes between a device's ID and the number of one of its shares, as in usb:0001::2.
	shareMark = "::"
	// hashMark comes before the hash in an ID that could not keep its name as it was.
	hashMark = "~"
	// maxBare is the length of the longest ID without a share number. It leaves room for "::9999" within the kubelet's 63 characters.
	maxBare    = 57
	hashLength = 16
)

// All is the ID of the one device of a policy with allocation: All.
const All = "all"

// New returns the ID for a device's name, such as /dev/kvm or usb:0001. The ID is the name itself if the name is short and has only allowed
// characters. Otherwise it is the name's beginning, a tilde and a hash of the whole name.
func New(name string) string {
	plain := plainText(name)
	if plain == name && len(name) <= maxBare && !strings.HasSuffix(name, ":") { // A final colon would run into shareMark.
		return name
	}
	keep := min(len(plain), maxBare-len(hashMark)-hashLength)
	return plain[:keep] + hashMark + hash(name)
}

// plainText puts _ in place of each character that an ID may not have, which includes hashMark and the colons of a shareMark.
func plainText(name string) string {
	plain := strings.Map(func(r rune) rune {
		if isLowerOrDigit(r) || ('A' <= r && r <= 'Z') || strings.ContainsRune("/._:@+-", r) {
			return r
		}
		return '_'
	}, name)
	return strings.ReplaceAll(plain, shareMark, "__")
}

func isLowerOrDigit(r rune) bool { return ('a' <= r && r <= 'z') || ('0' <= r && r <= '9') }

// MayStartWith reports whether the name that an ID was made from may start with prefix.
// An ID that has a hash shows only the beginning of its name.
func MayStartWith(id, prefix string) bool {
	shown, _, hashed := strings.Cut(id, hashMark)
	prefix = plainText(prefix)
	return strings.HasPrefix(shown, prefix) || (hashed && strings.HasPrefix(prefix, shown))
}

// USBNames returns the two names that a USB device can have. The usual name is usb:<serial>. The twin name, usb:<serial>@<port>, is for
// when another device has the same serial number. With no serial number, both names are usb@<port>.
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
