package device_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// pool has the devices a, b, c and so on, each on the NUMA node given for it.
func pool(allocation policy.Allocation, shares int, numa ...int) (r device.Resource, all []string) {
	r.Policy.Spec.Allocation = allocation
	for i, node := range numa {
		d := device.Device{ID: string(rune('a' + i)), Shares: shares}
		if node >= 0 {
			d.NUMA = []int{node}
		}
		r.Devices = append(r.Devices, d)
		for n := range shares {
			all = append(all, deviceid.Share(d.ID, n))
		}
	}
	return r, all
}

func TestPrefer(t *testing.T) {
	for name, c := range map[string]struct {
		allocation            policy.Allocation
		shares                int
		numa                  []int
		taken, required, want string
	}{
		"Spread gives two devices":           {"", 4, []int{-1, -1}, "", "", "a b"},
		"Spread starts on the least used":    {policy.Spread, 4, []int{-1, -1}, "a", "", "b"},
		"Spread goes on from a required one": {policy.Spread, 4, []int{-1, -1}, "b b::1", "a::3", "a::3 b::2"},
		"Pack gives one device":              {policy.Pack, 4, []int{-1, -1}, "", "", "a a::1"},
		"Pack takes the tightest fit":        {policy.Pack, 4, []int{-1, -1, -1}, "b b::1 c c::1 c::2", "", "b::2 b::3"},
		"Pack goes on from a required one":   {policy.Pack, 4, []int{-1, -1}, "", "b::2", "b::2 b"},
		"one NUMA node if it has enough":     {policy.Spread, 1, []int{0, 8, 8}, "", "", "b c"},
		"the required one's NUMA node":       {policy.Spread, 1, []int{0, 0, 0, 8, 8}, "", "e", "e d"},
		"two NUMA nodes if it must":          {policy.Spread, 1, []int{0, 8, 8}, "", "", "a b c"},
		"two devices before one NUMA node":   {policy.Spread, 4, []int{0, 8}, "", "", "a b"},
		"Pack fills the fuller NUMA node":    {policy.Pack, 1, []int{0, 0, 8}, "", "", "c"},
	} {
		t.Run(name, func(t *testing.T) {
			r, all := pool(c.allocation, c.shares, c.numa...)
			available := slices.DeleteFunc(all, func(id string) bool { return slices.Contains(strings.Fields(c.taken), id) })
			if got := strings.Join(r.Prefer(available, strings.Fields(c.required), len(strings.Fields(c.want))), " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestPreferLeavesOutAShareThatAContainerRunsWith(t *testing.T) {
	r, all := pool(policy.Spread, 2, -1)
	r.Devices[0].Running = map[int]string{0: "pod default/forgotten"}
	if got, want := r.Prefer(all, nil, 1), []string{"a::1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPreferAlwaysGivesAValidAnswerWhateverTheOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, all := pool(rapid.SampledFrom([]policy.Allocation{policy.Spread, policy.Pack}).Draw(t, "allocation"),
			rapid.IntRange(1, 4).Draw(t, "shares"), rapid.SliceOfN(rapid.IntRange(-1, 2), 1, 6).Draw(t, "numa")...)
		available := rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(1, len(all)).Draw(t, "available")]
		size := rapid.IntRange(1, len(available)).Draw(t, "size")
		required := available[:rapid.IntRange(0, size).Draw(t, "required")]

		got := r.Prefer(available, required, size)
		distinct := slices.Compact(slices.Sorted(slices.Values(got)))
		if len(got) != size || len(distinct) != size || !slices.Equal(got[:len(required)], required) ||
			slices.ContainsFunc(got, func(id string) bool { return !slices.Contains(available, id) }) ||
			!slices.Equal(got, r.Prefer(slices.Sorted(slices.Values(available)), required, size)) {
			t.Fatalf("got %q", got)
		}
	})
}
