package deviceclass

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The controller creates the DeviceClasses, so a tool that uninstalls nodefit does not know of them. They are therefore owned by the
// ClusterRole that --owner-role names: when that role is deleted, Kubernetes' garbage collector deletes the classes. Without that
// flag, Fleet.OwnerRole is empty and the classes have no owner.

const ownerKind = "ClusterRole"

// rbacVersion is spelled out, so that the program need not link that API group.
var rbacVersion = schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}

// isOwned reports whether a class has just the owner that it should.
func (l *Loop) isOwned(class *resourcev1.DeviceClass) bool {
	owners := class.OwnerReferences
	if l.Fleet.OwnerRole == "" {
		return len(owners) == 0
	}
	return len(owners) == 1 && owners[0].Kind == ownerKind && owners[0].Name == l.Fleet.OwnerRole
}

// owners returns the owner references for a class. It reads the role each time, since a class whose owner has an old UID would be deleted
// at once.
func (l *Loop) owners(ctx context.Context) ([]metav1.OwnerReference, error) {
	if l.Fleet.OwnerRole == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	role, err := l.Clients.Metadata.Resource(rbacVersion.WithResource("clusterroles")).Get(ctx, l.Fleet.OwnerRole, metav1.GetOptions{})
	if err != nil {
		// Do not wrap the error: the caller would take a missing role for a missing class, and not retry.
		return nil, fmt.Errorf("read the %s %s: %s", ownerKind, l.Fleet.OwnerRole, err.Error())
	}
	return []metav1.OwnerReference{{APIVersion: rbacVersion.String(), Kind: ownerKind, Name: role.Name, UID: role.UID}}, nil
}
