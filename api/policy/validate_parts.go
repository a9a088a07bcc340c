package policy

// A HostSetup selects nodes and PCI functions in the same way as a DevicePolicy. These functions let package setup share the checks.

// ValidateScope returns what is wrong with an object's metadata.name and spec.nodeSelector.
func ValidateScope(name string, nodeSelector *Selector) []FieldError {
	var v validator
	v.names(name, &Spec{}) // An empty Spec has no resource name to check.
	v.selector(nodeSelector)
	return v.errs
}

// Validate returns what is wrong with the selector. field is the selector's path in its object, such as spec.drivers[0].pci.
func (p *PCI) Validate(field string) []FieldError {
	var v validator
	v.pci(field, p)
	return v.errs
}
