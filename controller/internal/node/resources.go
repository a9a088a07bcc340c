package node

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// recentLists caches the latest results of [extended] by their content, so that Nodes with the same resources share one list. Even a list
// with one resource takes 700 bytes, and a cluster has few different lists.
var recentLists = lru.New(256)

// extended returns the extended resources in a Node's capacity or allocatable: those with a prefix, such as example.com/gpu. It returns
// nil if there are none. The list is shared, and must not be changed.
func extended(all corev1.ResourceList) corev1.ResourceList {
	amounts := map[string]string{}
	for name, amount := range all {
		if strings.Contains(string(name), "/") {
			amounts[string(name)] = amount.String()
		}
	}
	if len(amounts) == 0 {
		return nil
	}
	content := packed.Pack(amounts) // Unlike a map, a packed.Map is comparable, and so can be the cache's key.
	if recent, ok := recentLists.Get(content); ok {
		return recent.(corev1.ResourceList)
	}
	list := make(corev1.ResourceList, len(amounts))
	for name := range amounts {
		list[corev1.ResourceName(name)] = all[corev1.ResourceName(name)]
	}
	recentLists.Add(content, list)
	return list
}
