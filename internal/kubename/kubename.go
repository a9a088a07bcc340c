// Package kubename is the grammar of Kubernetes names, repeated here because importing
// apimachinery would add megabytes to the plugin.
package kubename

import "strings"

// OwnDomain is the domain of nodefit's resources, labels and annotations.
const OwnDomain = "nodefit.io"

const (
	// MaxLength is the greatest length of a label's value, and of its key without the prefix.
	MaxLength       = 63
	maxDomainLength = 253
)

func isLowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }
func isAlphanumeric(c byte) bool { return isLowerOrDigit(c) || 'A' <= c && c <= 'Z' }

// isWord reports whether s starts and ends with a character that letter accepts, and has only such characters and the given punctuation in
// between.
func isWord(s string, letter func(byte) bool, punctuation string) bool {
	for i := range len(s) {
		inner := i > 0 && i < len(s)-1
		isInnerPunctuation := inner && strings.IndexByte(punctuation, s[i]) >= 0
		if !letter(s[i]) && !isInnerPunctuation {
			return false
		}
	}
	return s != ""
}

// IsDomain reports whether s is a DNS subdomain, as most objects' names must be.
func IsDomain(s string) bool {
	for part := range strings.SplitSeq(s, ".") {
		if !isWord(part, isLowerOrDigit, "-") {
			return false
		}
	}
	return len(s) <= maxDomainLength
}

// isName reports whether s can be a label's value, or the part of a label's key after the slash.
func isName(s string) bool {
	return len(s) <= MaxLength && isWord(s, isAlphanumeric, "-_.")
}

// IsLabelKey reports whether Kubernetes accepts key as the key of a label.
func IsLabelKey(key string) bool {
	if domain, name, prefixed := strings.Cut(key, "/"); prefixed {
		return IsDomain(domain) && isName(name)
	}
	return isName(key)
}

// IsLabelValue reports whether Kubernetes accepts value as the value of a label.
func IsLabelValue(value string) bool { return value == "" || isName(value) }

// IsResourceName reports whether the kubelet accepts name from a device plugin.
func IsResourceName(name string) bool {
	// The name must still be valid with the prefix that a ResourceQuota gives it, "requests.".
	return strings.Contains(name, "/") &&
		!strings.Contains(name, "kubernetes.io/") &&
		!strings.HasPrefix(name, "requests.") &&
		IsLabelKey(name) && IsLabelKey("requests."+name)
}

// IsOwnKey reports whether key is under nodefit.io or one of its subdomains.
func IsOwnKey(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return prefixed && (domain == OwnDomain || strings.HasSuffix(domain, "."+OwnDomain))
}
