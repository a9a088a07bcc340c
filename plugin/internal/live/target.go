package live

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

// These methods compare two lists of a container's device files, as cgroup rules and as paths. Target.Given has the files that the runtime
// made at the container's start, at this plugin's request. Target.Want has those that it should have now. Any other file that the runtime
// made is "foreign", and is left alone.

// given returns the rules for the Given files. It assumes full access to each, which is the most that the runtime can have allowed.
func (t Target) given() cgroup.Rules {
	rules := cgroup.Rules{}
	for _, device := range t.Given {
		rules[device.Number] = cgroup.Full
	}
	return rules
}

// wanted returns the access that the container should have now.
func (t Target) wanted() cgroup.Rules {
	rules := cgroup.Rules{}
	for _, file := range t.Want {
		if access := cgroup.ParseAccess(file.Permissions); access != 0 {
			rules[file.Number] |= access
		}
	}
	return rules
}

// wantsGivenNumbers reports whether the container should have just the numbers that it started with.
func (t Target) wantsGivenNumbers() bool {
	return slices.Equal(t.given().Numbers(), t.wanted().Numbers())
}

// standardFiles are made by runtimes in every container.
var standardFiles = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// foreignFiles returns, by path, the device files that the container has from somebody else.
func (t Target) foreignFiles() map[string]host.Number {
	given := map[string]bool{}
	for _, device := range t.Given {
		given[device.Path] = true
	}
	foreign := map[string]host.Number{}
	for _, device := range t.Container.Devices {
		if !given[device.Path] {
			foreign[device.Path] = device.Number
		}
	}
	return foreign
}

// deniable returns those of the rules that the plugin may take away. It leaves out any number that the container has anyway: a standard
// device such as /dev/null, or one from somebody else.
func (t Target) deniable(rules cgroup.Rules) cgroup.Rules {
	exempt := cgroup.Rules{}
	for _, number := range t.foreignFiles() {
		exempt[number] = cgroup.Full
	}
	for number := range rules {
		if number.IsStandard() {
			exempt[number] = cgroup.Full
		}
	}
	return rules.Without(exempt)
}

// wantedPaths returns the paths of the wanted files and links.
func (t Target) wantedPaths() map[string]bool {
	paths := map[string]bool{}
	for _, file := range t.Want {
		paths[file.Path] = true
		for _, link := range file.Links {
			paths[link] = true
		}
	}
	return paths
}

// madePaths returns the paths that the plugin itself must make: each link, and each file that the runtime did not make with that number.
func (t Target) madePaths() []string {
	var paths []string
	for _, file := range t.Want {
		if !slices.Contains(t.Given, cri.Device{Path: file.Path, Number: file.Number}) {
			paths = append(paths, file.Path)
		}
		paths = append(paths, file.Links...)
	}
	return sortedSet(paths)
}

// unmovedNumbers returns the wanted numbers, apart from those of files that have been renumbered since the runtime made them.
//
// Say the runtime made /dev/a as 188:0 and /dev/b as 188:1. Then b's device goes, and a's returns as 188:1. That number is wanted, but
// for /dev/a. It is left out, so that [Target.stalePaths] still clears /dev/b.
func (t Target) unmovedNumbers() map[host.Number]bool {
	given := map[string]host.Number{}
	for _, device := range t.Given {
		given[device.Path] = device.Number
	}
	numbers := map[host.Number]bool{}
	for _, file := range t.Want {
		if number, wasGiven := given[file.Path]; !wasGiven || number == file.Number {
			numbers[file.Number] = true
		}
	}
	return numbers
}

// stalePaths returns the paths to clear. The candidates are those in recorded, which the plugin has made, and the Given files whose
// device has gone. A candidate is spared if it is wanted, foreign or standard.
func (t Target) stalePaths(recorded []string) []string {
	paths := slices.Clone(recorded)
	stillThere := t.unmovedNumbers()
	for _, device := range t.Given {
		if !stillThere[device.Number] {
			paths = append(paths, device.Path)
		}
	}
	wanted, foreign := t.wantedPaths(), t.foreignFiles()
	var stale []string
	for _, path := range sortedSet(paths) {
		_, isForeign := foreign[path]
		if !wanted[path] && !isForeign && !slices.Contains(standardFiles, path) {
			stale = append(stale, path)
		}
	}
	return stale
}

func sortedSet(paths []string) []string {
	slices.Sort(paths)
	return slices.Compact(paths)
}
