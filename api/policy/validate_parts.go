package policy

// ValidateScope returns what is wrong with the name and the node selector of an object that, like a policy, applies to nodes.
func ValidateScope(name string, nodeSelector *Selector) []FieldError {
	var v validator
	v.names(name, &Spec{})
	v.selector(nodeSelector)
	return v.errs
}

// Validate returns what is wrong with a selector that is at field in its object.
func (p *PCI) Validate(field string) []FieldError {
	var v validator
	v.pci(field, p)
	return v.errs
}
