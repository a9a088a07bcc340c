package companion

import (
	"errors"
	"fmt"
)

// ready is the readiness probe. It returns every reason why the node's devices are not being offered and reported, or nil.
func (c *companion) ready() error {
	var errs []error
	if snapshot, _ := c.nodes.Get(); snapshot == nil {
		errs = append(errs, errors.New("the Node has not been read yet"))
	} else if snapshot.ByName[c.nodeName] == nil {
		errs = append(errs, fmt.Errorf("there is no Node called %s", c.nodeName))
	}
	if snapshot, _ := c.policies.Get(); snapshot == nil {
		errs = append(errs, errors.New("the DevicePolicies have not been read yet"))
	}
	found, _ := c.plugin.Devices()
	if found == nil {
		errs = append(errs, errors.New("the plugin is not connected"))
	}
	for _, resource := range found.GetResources() {
		if !resource.GetRegistered() {
			errs = append(errs, fmt.Errorf("%s is not registered with the kubelet", resource.GetName()))
		}
	}
	for _, publisher := range c.publishers() { // Each writes one of the node's reports to the API server.
		if err := publisher.Err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", publisher.Kind().Name, err))
		}
	}
	return errors.Join(errs...)
}
