package soak

import (
	"fmt"
	"math/rand/v2"
)

// A pool is a policy that serves sticks.
type pool struct {
	name         string
	selected     [sticks]bool
	spelling     spelling
	renamed, dra bool
	// links is true if it hands its files over without CDI.
	links            bool
	shares, priority int
}

// A spelling is one way for a policy to name sticks.
type spelling int

const (
	byUSB spelling = iota
	byLinks
	// These two match every stick, whichever are selected.
	byGlob
	byOtherGlob
	spellings
)

// hub serves the Deployment. It is never edited, and it wins its stick from the other pools.
var hub = pool{name: "hub", selected: [sticks]bool{hubStick: true}, shares: 1, priority: 2}

// initialPools returns the policies between which sticks move. The first wins a stick that both select. Only the first is
// shared, since two shared policies would both be served.
func initialPools() [2]pool {
	pools := [2]pool{{name: "left", spelling: byLinks, links: true, shares: 1, priority: 1}, {name: "right", dra: true, shares: 1}}
	for which := hubStick + 1; which < sticks; which++ {
		pools[int(which)%len(pools)].selected[which] = true
	}
	return pools
}

// resource returns the name of the pool's resource, without its prefix.
func (p *pool) resource() string {
	if p.renamed {
		return p.name + "-renamed"
	}
	return p.name
}

// idOf returns the ID under which the pool offers a stick.
func (p *pool) idOf(which stick) string {
	if p.spelling == byUSB {
		return which.id()
	}
	return which.id() + ttySuffix
}

func (p *pool) entry() string {
	products, digits := "ffff", "x" // Neither list may be empty.
	for which := range stick(sticks) {
		if p.selected[which] {
			products += ", " + which.product()
			digits += fmt.Sprint(int(which))
		}
	}
	if p.spelling == byUSB {
		return fmt.Sprintf(`{usb: {products: [%s]}, expose: [tty], containerPath: %s}`, products, stickPath)
	}
	globs := map[spelling]string{byLinks: linkPrefix + "[" + digits + "]", byGlob: "/dev/ttyUSB*", byOtherGlob: "/dev/ttyUSB[0-9]"}
	return fmt.Sprintf(`{paths: [{path: %q, containerPath: %s}]}`, globs[p.spelling], stickPath)
}

// poolOf returns the pool that serves a stick, or nil.
func (c *config) poolOf(which stick) *pool {
	for _, p := range []*pool{&hub, &c.pools[0], &c.pools[1]} {
		if p.selected[which] || p.spelling >= byGlob {
			return p
		}
	}
	return nil
}

func (s *soak) writePool(present bool, p *pool) error {
	spec := fmt.Sprintf(`devices: [%s], priority: %d, %s`, p.entry(), p.priority, terms(p.resource(), p.shares))
	if p.dra {
		spec += ", api: DRA"
	}
	if p.links {
		spec += ", cdi: false"
	}
	return s.writePolicy(present, p.name, "%s", spec)
}

// edit changes a pool, whoever holds its sticks. If it fails, the config stays as it was, so that a retry makes the same change.
func (s *soak) edit(i int, change func(*pool)) error {
	p := s.pools[i]
	change(&p)
	if err := s.writePool(true, &p); err != nil {
		return err
	}
	s.pools[i] = p
	s.note("%s serves %s as %s, with %d shares, DRA %t and links %t", p.name, p.entry(), p.resource(), p.shares, p.dra, p.links)
	return nil
}

// moveStick gives a stick to one pool, or to both, or to neither.
func (s *soak) moveStick(r *rand.Rand) error {
	which := stick(1 + r.IntN(sticks-1))
	choices := [][len(s.pools)]bool{{true, false}, {true, false}, {false, true}, {false, true}, {false, true}, {true, true}, {}}
	selected := choices[r.IntN(len(choices))]
	for _, i := range r.Perm(len(s.pools)) {
		if err := s.edit(i, func(p *pool) { p.selected[which] = selected[i] }); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) respellPool(r *rand.Rand) error {
	return s.edit(r.IntN(len(s.pools)), func(p *pool) { p.spelling = (p.spelling + 1 + spelling(r.IntN(int(spellings)-1))) % spellings })
}

func (s *soak) renamePool(r *rand.Rand) error {
	return s.edit(r.IntN(len(s.pools)), func(p *pool) { p.renamed = !p.renamed })
}

// changeAPI goes between DRA and the device-plugin API, where it uses CDI half the time.
func (s *soak) changeAPI(r *rand.Rand) error {
	return s.edit(r.IntN(len(s.pools)), func(p *pool) { p.dra, p.links = !p.dra, p.dra && r.IntN(2) == 0 })
}

// changeShares goes between 1, 2 and 3 shares. Half the time, the same edit renames the resource.
func (s *soak) changeShares(r *rand.Rand) error {
	return s.edit(0, func(p *pool) {
		p.shares = 1 + (p.shares+r.IntN(2))%3
		p.renamed = p.renamed != (r.IntN(2) == 0)
	})
}

// deletePool deletes a policy until its next edit.
func (s *soak) deletePool(r *rand.Rand) error {
	return s.writePool(false, &s.pools[r.IntN(len(s.pools))])
}
