package live

import "github.com/nodefit/nodefit/plugin/internal/live/cgroup"

// access tracks which device numbers a container can open, over the plugin's attempts to change its cgroup's rules. An attempt can fail
// halfway, so there is an upper and a lower bound. While 188:0 is being replaced by 188:1, both are reachable and neither is usable.
type access struct {
	// reachable is what the container may be able to open, and usable is what it surely can open.
	reachable, usable cgroup.Rules
}

// startOnce sets both bounds to what the runtime gave, unless an earlier attempt has set them.
func (a *access) startOnce(target Target) {
	if a.reachable == nil {
		a.reachable, a.usable = target.given(), target.given()
	}
}

// mayHave notes rules that may have been granted.
func (a *access) mayHave(rules cgroup.Rules) { a.reachable.Add(rules) }

// beginRuleChange allows for a change that fails halfway: the container may then have both the old and the new numbers, and surely has
// only those that are in both sets.
func (a *access) beginRuleChange(target Target) {
	wanted := target.wanted()
	a.reachable.Add(target.given())
	a.reachable.Add(wanted)
	a.usable = a.usable.Intersect(wanted)
}

// endRuleChange notes that the cgroup allows no more than the target wants. The new numbers count as usable only after succeed.
func (a *access) endRuleChange(target Target) { a.reachable = target.wanted() }

// succeed notes that the whole attempt has succeeded.
func (a *access) succeed(target Target) { a.usable = target.wanted() }

// result returns the two bounds: Numbers is the upper one, and Usable the lower.
func (a *access) result(err error) Result {
	return Result{Numbers: a.reachable.Numbers(), Usable: a.usable.Numbers(), Err: err}
}
