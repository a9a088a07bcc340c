package rule

import "strings"

// Forbidden returns the labels, annotations, resources and taints of a NodeFeatureRule that would be refused on every node where their
// rule matches. It cannot check what depends on the node: the output of a template, or the value of a reference such as
// @kernel.version.major.
func (o *Object) Forbidden(limits Limits) (refusals []Refusal) {
	for _, r := range o.rules {
		wanted := newRequests(nil)
		wanted.addRule(r, r.labels)
		for i, request := range wanted.list {
			wellFormed := strings.Count(request.value, ".") >= 2 // as in @domain.feature.element
			if request.isReference() && wellFormed {
				wanted.list[i].value = "0" // This stand-in is valid as a label's value and as a resource's amount.
			}
		}
		// Apply the same checks as for a node, with no features.
		var result Result
		result.admit(wanted, &scope{}, &limits)
		refusals = append(refusals, result.Refusals...)
	}
	return refusals
}
