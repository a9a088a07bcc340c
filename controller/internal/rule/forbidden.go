package rule

import "strings"

// Forbidden returns the outputs of o that would be refused on every node where their rule matches. It cannot
// check the output of a template or the value of an @reference, which depend on the node.
func (o *Object) Forbidden(limits Limits) (refusals []Refusal) {
	for _, r := range o.rules {
		wanted := newRequests(nil)
		wanted.addRule(r, r.labels)
		for i, q := range wanted.list {
			wellFormed := strings.Count(q.value, ".") >= 2
			if q.isReference() && wellFormed {
				wanted.list[i].value = "0" // It is a valid label and a valid amount.
			}
		}
		var result Result
		result.admit(wanted, &scope{}, &limits)
		refusals = append(refusals, result.Refusals...)
	}
	return refusals
}
