package policy

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/nodefit/nodefit/internal/kubename"
)

// Limits on one policy. The CRD's schema states the same ones.
const (
	MaxShares     = 10000
	maxEntries    = 64
	maxPaths      = 32
	maxMounts     = 64
	maxEnv        = 64
	maxEnvValue   = 32 << 10
	maxPathLength = 1024
)

// FieldError is what is wrong with one field of a policy.
// +kubebuilder:object:generate=false
type FieldError struct {
	// Field is the path from the top of the object, such as spec.devices[0].paths[1].path.
	Field  string
	Reason string
}

func (e FieldError) Error() string { return e.Field + ": " + e.Reason }

// Validate returns everything that is wrong with the policy called name. What
// depends on the node, such as its allowed paths, is for the plugin to check.
func Validate(name string, spec *Spec) []FieldError {
	var v validator
	v.names(name, spec)
	v.selector(spec.NodeSelector)
	v.namespaces(spec.Namespaces)
	v.shares("spec.shares", spec.Shares)
	oneOf(&v, "spec.api", spec.API, DevicePlugin, DRA)
	oneOf(&v, "spec.allocation", spec.Allocation, Spread, Pack, All)
	oneOf(&v, "spec.recovery", spec.Recovery, RecoveryNone, RecoveryReplacePods)
	v.entries(spec)
	v.env(spec.Env)
	v.deviceEnv(spec)
	v.mounts(spec.Mounts)
	return v.errs
}

// IsGlob reports whether a [Path.Path] is a pattern rather than a plain path.
func IsGlob(p string) bool { return strings.ContainsAny(p, `*?[\`) }

// A validator collects the faults of one object. Each of its methods checks the part that it is named after.
type validator struct{ errs []FieldError }

func (v *validator) refuse(field, format string, args ...any) {
	v.errs = append(v.errs, FieldError{field, fmt.Sprintf(format, args...)})
}

// atMost refuses a list of n items that is over its limit, and reports whether the list is within it.
func (v *validator) atMost(field string, n, limit int) bool {
	if n > limit {
		v.refuse(field, "has %d items, and the limit is %d", n, limit)
	}
	return n <= limit
}

// oneOf refuses a value that is set, and is none of the choices.
func oneOf[T ~string](v *validator, field string, value T, choices ...T) {
	if value != "" && !slices.Contains(choices, value) {
		v.refuse(field, "%q is not one of %q", value, choices)
	}
}

func index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// names checks the object's own name, and the name of its resource.
func (v *validator) names(name string, spec *Spec) {
	switch {
	case name == "":
		v.refuse("metadata.name", "is required")
	case !kubename.IsDomain(name) || len(name) > kubename.MaxLength:
		v.refuse("metadata.name", "%q must be at most %d lower-case letters, digits, '-' and '.', with a letter or digit at each end",
			name, kubename.MaxLength)
	}
	if spec.ResourceName != "" && !kubename.IsResourceName(spec.ResourceName) {
		v.refuse("spec.resourceName",
			"%q is not an extended resource name: it must look like example.com/name, and not be under kubernetes.io", spec.ResourceName)
	}
}

func (v *validator) selector(s *Selector) {
	if s == nil {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		v.label("spec.nodeSelector.matchLabels", key, s.MatchLabels[key])
	}
	for i, r := range s.MatchExpressions {
		field := index("spec.nodeSelector.matchExpressions", i)
		v.label(field, r.Key, r.Values...)
		switch r.Operator {
		case "In", "NotIn":
			if len(r.Values) == 0 {
				v.refuse(field+".values", "%s needs at least one value", r.Operator)
			}
		case "Exists", "DoesNotExist":
			if len(r.Values) > 0 {
				v.refuse(field+".values", "%s takes no values", r.Operator)
			}
		default:
			v.refuse(field+".operator", "%q is not one of In, NotIn, Exists and DoesNotExist", r.Operator)
		}
	}
}

func (v *validator) label(field, key string, values ...string) {
	switch {
	case !kubename.IsLabelKey(key):
		v.refuse(field, "%q is not a label key", key)
	case kubename.IsOwnKey(key):
		v.refuse(field, "%q is under %s: policies cause those labels, so they may not select on them", key, Domain)
	}
	for _, value := range values {
		if !kubename.IsLabelValue(value) {
			v.refuse(field, "%q is not a label value", value)
		}
	}
}

func (v *validator) shares(field string, shares *int32) {
	if shares != nil && (*shares < 1 || *shares > MaxShares) {
		v.refuse(field, "is %d, and must be from 1 to %d: the kubelet takes at most 4 MiB of device list", *shares, MaxShares)
	}
}

// entries checks the items of spec.devices.
func (v *validator) entries(spec *Spec) {
	if len(spec.Devices) == 0 {
		v.refuse("spec.devices", "needs at least one entry")
	}
	if !v.atMost("spec.devices", len(spec.Devices), maxEntries) {
		return
	}
	virtualEntries := 0
	for i := range spec.Devices {
		entry, field := &spec.Devices[i], index("spec.devices", i)
		v.entry(field, entry)
		if spec.Allocation == All && (entry.CDI != nil || entry.Virtual != nil) {
			v.refuse(field, "allocation: All gathers device files, and a cdi or virtual entry has none: put it in a policy of its own")
		}
		if entry.Virtual != nil {
			virtualEntries++
			if virtualEntries > 1 {
				v.refuse(field+".virtual", "a policy has one virtual device: raise its shares instead")
			}
		}
	}
}

// countSelectors returns how many of the fields that choose an entry's devices are set.
func countSelectors(e *Entry) (count int) {
	for _, isSet := range []bool{
		len(e.Paths) > 0, e.USB != nil, e.PCI != nil, e.Block != nil, e.Mdev != nil, e.Auxiliary != nil, e.CDI != nil, e.Virtual != nil,
	} {
		if isSet {
			count++
		}
	}
	return count
}

func (v *validator) entry(field string, e *Entry) {
	if countSelectors(e) != 1 {
		v.refuse(field, "needs exactly one of paths, usb, pci, block, mdev, auxiliary, cdi and virtual (written `virtual: {}`)")
	}
	v.shares(field+".shares", e.Shares)
	v.paths(field+".paths", e.Paths)
	v.paths(field+".extraPaths", e.ExtraPaths)
	v.hardware(field, e) // This checks the contents of usb, pci and the other fields that select hardware.
}

func (v *validator) paths(field string, paths []Path) {
	if !v.atMost(field, len(paths), maxPaths) {
		return
	}
	for i, p := range paths {
		field := index(field, i)
		if v.path(field+".path", p.Path) {
			v.glob(field+".path", p.Path)
		}
		if p.ContainerPath != "" {
			v.path(field+".containerPath", p.ContainerPath)
		}
		if len(p.Permissions) > 3 || strings.Trim(p.Permissions, "rwm") != "" {
			v.refuse(field+".permissions", "%q may hold only r, w and m", p.Permissions)
		}
	}
}

// path checks a path, and reports whether it is valid.
func (v *validator) path(field, p string) bool {
	switch {
	case len(p) > maxPathLength:
		v.refuse(field, "is %d bytes long, and the limit is %d", len(p), maxPathLength)
	case !path.IsAbs(p):
		v.refuse(field, "%q is not an absolute path", p)
	case slices.Contains(strings.Split(p, "/"), ".."):
		v.refuse(field, "%q may not contain ..", p)
	case strings.ContainsFunc(p, unicode.IsControl):
		v.refuse(field, "%q has a control character", p)
	default:
		return true
	}
	return false
}

func (v *validator) glob(field, pattern string) {
	if strings.Contains(pattern, "**") {
		v.refuse(field, "%q: ** is not supported; write one * for each level, or name the directory", pattern)
	}
	for part := range strings.SplitSeq(pattern, "/") {
		if _, err := path.Match(part, ""); err != nil { // Match checks the syntax, whatever the name.
			v.refuse(field, "%q is not a valid glob: check the brackets and backslashes in %q", pattern, part)
		}
	}
}

func (v *validator) env(env map[string]string) {
	if !v.atMost("spec.env", len(env), maxEnv) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := env[name]
		switch {
		case !isVariableName(name):
			v.refuse("spec.env", notAVariableName, name)
		case len(name)+len(value) > maxEnvValue:
			v.refuse("spec.env."+name, "is %d bytes long, and the limit is %d", len(name)+len(value), maxEnvValue)
		case strings.ContainsRune(value, 0):
			v.refuse("spec.env."+name, "has a NUL byte")
		}
	}
}

const notAVariableName = "%q is not a variable name: use printable ASCII without '='"

func isVariableName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r == '=' || r < ' ' || r > '~' })
}

func (v *validator) deviceEnv(spec *Spec) {
	if !v.atMost("spec.deviceEnv", len(spec.DeviceEnv), maxEnv) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(spec.DeviceEnv)) {
		_, inEnv := spec.Env[name]
		switch {
		case len(name) > maxPathLength: // A variable's name has the same limit as a path.
			v.refuse("spec.deviceEnv", "has a name of %d bytes, and the limit is %d", len(name), maxPathLength)
		case !isVariableName(name):
			v.refuse("spec.deviceEnv", notAVariableName, name)
		case inEnv:
			v.refuse("spec.deviceEnv."+name, "is in env too")
		default:
			v.notEmpty("spec.deviceEnv."+name, string(spec.DeviceEnv[name])) // oneOf lets an empty value pass.
			oneOf(v, "spec.deviceEnv."+name, spec.DeviceEnv[name], FactID, FactPath, FactPCIAddress, FactSerial)
		}
	}
}

func (v *validator) mounts(mounts []Mount) {
	if !v.atMost("spec.mounts", len(mounts), maxMounts) {
		return
	}
	taken := map[string]bool{}
	for i, m := range mounts {
		field, target := index("spec.mounts", i), m.HostPath
		v.path(field+".hostPath", m.HostPath)
		if m.ContainerPath != "" {
			target = m.ContainerPath
			v.path(field+".containerPath", target)
		}
		target = path.Clean(target)
		if taken[target] {
			v.refuse(field, "an earlier mount is already at %q", target)
		}
		taken[target] = true
	}
}
