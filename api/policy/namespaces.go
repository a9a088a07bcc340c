package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/kubename"
)

const maxNamespaces = 256

// Restriction is the list of namespaces of one DevicePolicy.
type Restriction struct {
	Policy string `json:"policy"`
	// +listType=atomic
	Namespaces []string `json:"namespaces"`
}

// Restrictions are the lists of all policies that name one resource. A pod may go to any node, so its namespace must be on every list.
type Restrictions []Restriction

// Refusal says why a namespace may not use the resource, or returns "" if it may.
func (all Restrictions) Refusal(resource, namespace string) string {
	for _, r := range all {
		if !slices.Contains(r.Namespaces, namespace) {
			return fmt.Sprintf("the DevicePolicy %s does not allow the namespace %s to use %s", r.Policy, namespace, resource)
		}
	}
	return ""
}

func (v *validator) namespaces(names []string) {
	const field = "spec.namespaces"
	if names != nil && len(names) == 0 { // The field is there, as [].
		v.refuse(field, "is empty: list a namespace, or leave the field out to allow all")
	}
	if !v.atMost(field, len(names), maxNamespaces) {
		return
	}
	for i, name := range names {
		if !kubename.IsDomain(name) || strings.Contains(name, ".") || len(name) > kubename.MaxLength {
			v.refuse(index(field, i), "%.80q is not the name of a namespace", name)
		}
	}
}
