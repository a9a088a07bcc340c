package rule

// Undecodable returns a stand-in for a generation of the NodeFeatureRule in which a field cannot be decoded. The stand-in has copies of
// o's rules, each marked with that defect. So they are frozen: none is evaluated, and the keys that they name stay on the Nodes as they
// are.
func (o *Object) Undecodable(generation int64, field, reason string) *Object {
	frozen := &Object{Name: o.Name, UID: o.UID, Generation: generation}
	for _, r := range o.rules {
		clone := *r
		frozen.rules = append(frozen.rules, &clone)
	}
	if len(frozen.rules) == 0 { // Defects are reported by rule, so add an empty rule to carry this one.
		frozen.rules = []*rule{{source: Source{Object: o.Name}}}
	}
	for _, r := range frozen.rules {
		r.defects = []Refusal{{Source: r.source, Item: field, Reason: reason}}
	}
	return frozen
}
