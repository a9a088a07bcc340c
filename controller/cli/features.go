package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/suggest"
)

// A feature is a named set of facts about a node, such as cpu.cpuid or usb.device, that NodeFeatureRules match on. As in Node
// Feature Discovery, its elements are flags (bare names), attributes (name=value), or instances (a set of attributes each).

// manyElements is the most elements that are listed for a feature by default. Of a larger feature only the count is shown, so
// that the thousands of options in kernel.config do not bury the rest.
const manyElements = 24

const featuresHelp = `Show what rules can match on a node: its own features, merged with those of trusted third parties.`

func (a *app) featuresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "features NODE [FEATURE...]",
		Short:   "Show what rules can match on a node",
		Long:    featuresHelp,
		Example: "  kubectl nodefit features worker-1\n  kubectl nodefit features worker-1 cpu kernel.config",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return a.complete(nodeKind)(cmd, args, prefix)
		},
	}
	output := addOutputFlag(cmd)
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		features, err := a.featuresOf(ctx, c, args[0])
		if err == nil && len(args) > 1 {
			features, err = pickFeatures(features, args[1:])
		}
		if err != nil {
			return err
		}
		hasNames := len(args) > 1
		return a.print(output, features, func(p *page) { describeFeatures(p, features, p.wide || hasNames) })
	})
	return cmd
}

// pickFeatures returns the named features. A name may also be a whole domain, such as cpu.
func pickFeatures(all map[string]rule.Feature, names []string) (map[string]rule.Feature, error) {
	picked := map[string]rule.Feature{}
	for _, wanted := range names {
		found := false
		for name, f := range all {
			if name == wanted || strings.HasPrefix(name, wanted+".") {
				picked[name], found = f, true
			}
		}
		if !found {
			return nil, fmt.Errorf("the node has no feature %q%s", wanted, suggest.DidYouMean(wanted, slices.Sorted(maps.Keys(all))))
		}
	}
	return picked, nil
}

func describeFeatures(p *page, all map[string]rule.Feature, listAll bool) {
	p.row(plain, "FEATURE", "TYPE", "ELEMENT")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		addRows := func(kind string, elements []string) {
			if len(elements) > manyElements && !listAll {
				p.row(plain, name, kind, fmt.Sprintf("(%d: name the feature to list them)", len(elements)))
				return
			}
			for _, element := range elements {
				p.row(plain, name, kind, element)
			}
		}
		var instances []string
		for _, instance := range f.Instances {
			instances = append(instances, strings.Join(assignments(instance), " "))
		}
		addRows("flag", f.Flags)
		addRows("attribute", assignments(f.Attributes))
		addRows("instance", instances)
		if len(f.Flags)+len(f.Attributes)+len(f.Instances) == 0 {
			p.row(plain, name, "", "")
		}
	}
}

// assignments returns sorted name=value pairs. It quotes a value that contains a space or a quote.
func assignments(values map[string]string) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		if strings.ContainsAny(value, ` "`) {
			value = strconv.Quote(value)
		}
		all = append(all, name+"="+value)
	}
	return all
}
