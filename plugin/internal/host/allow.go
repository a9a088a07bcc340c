package host

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// allowedPaths lists the directories and files that policies may hand out (--allow-path), with their symlinks resolved.
type allowedPaths []string

// Forbidden says why a path or glob can match only files outside the allowed paths. It returns "" if some match could be allowed.
func (v *View) Forbidden(pattern string) string {
	prefix := path.Clean(pattern)
	if !policy.IsGlob(prefix) {
		return v.Outside(prefix)
	}
	// Find the directory above the first wildcard: /dev/snd for /dev/snd/pcm*.
	for policy.IsGlob(prefix) {
		prefix = path.Dir(prefix)
	}
	if dir := v.resolve(prefix); !v.allowed.reachableFrom(dir.path) {
		return v.allowed.refusal(prefix, dir.path)
	}
	return ""
}

// Outside returns a refusal if the path name, which is no glob, leads outside the allowed paths, and otherwise "". The file need not exist.
func (v *View) Outside(name string) string {
	if r := v.resolve(name); !v.allowed.contains(r.path) {
		return v.allowed.refusal(name, r.path)
	}
	return ""
}

// within reports whether p is dir or lies below it.
func within(p, dir string) bool {
	rest, found := strings.CutPrefix(p, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "/")
}

func (a allowedPaths) contains(resolved string) bool {
	return slices.ContainsFunc(a, func(dir string) bool { return within(resolved, dir) })
}

// reachableFrom reports whether anything at or below dir is allowed.
func (a allowedPaths) reachableFrom(dir string) bool {
	return a.contains(dir) || slices.ContainsFunc(a, func(allowed string) bool { return within(allowed, dir) })
}

// refusal returns the message for a path that is not allowed. resolved is name with its symlinks resolved.
func (a allowedPaths) refusal(name, resolved string) string {
	if resolved != name {
		name += " leads to " + resolved + ", which"
	}
	return fmt.Sprintf("%s is outside the allowed paths (%s); see --allow-path", name, strings.Join(a, ", "))
}
