package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
)

// errRulesAreNFDs is for an installation with features turned off, whose controller evaluates no NodeFeatureRules.
var errRulesAreNFDs = errors.New("this installation leaves rules to Node Feature Discovery")

const rulesHelp = `Show the nodes that each rule matches, and what is refused.

Below the table are the rules that fail and the outputs that are refused, with the reason. A rule is frozen
(held, in JSON) if it does not compile, or reads the output of a rule that does not.`

func (a *app) rulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Show the nodes that each rule matches, and what is refused",
		Long:  rulesHelp,
		Args:  cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, _ []string) error { return a.rules(ctx, c, output) })
	return cmd
}

func (a *app) rules(ctx context.Context, c *cluster, output *format) error {
	const allNodes = ""
	state, err := a.loadState(ctx, c, allNodes)
	if err != nil {
		return err
	}
	if !state.Fleet.WithFeatures {
		return errRulesAreNFDs
	}
	done := a.progress("Evaluating the rules")
	summary := forecast.SummarizeRules(state)
	done()
	return a.print(output, summary, func(p *page) { describeRules(p, summary) })
}

func describeRules(p *page, summary *forecast.RuleSummary) {
	if len(summary.Rules) == 0 {
		p.line(plain, "There are no rules.")
	} else {
		p.row(plain, "OBJECT", "RULE", "MATCHED", "FAILED", "NODES")
	}
	for _, r := range summary.Rules {
		tint, matched := plain, strconv.Itoa(len(r.Matched))
		if r.Frozen {
			matched = "frozen"
		}
		if r.Frozen || len(r.Failed) > 0 {
			tint = bad
		}
		p.row(tint, r.Object, r.Name, matched, strconv.Itoa(len(r.Failed)), p.shortList(r.Matched))
	}
	p.refusals(summary.Refusals, summary.Unreported)
	for _, note := range summary.Notes {
		p.line(notable, "Note: %s", note)
	}
}

// messages writes a line for each message, with its nodes.
func (p *page) messages(tint colour, heading string, all []forecast.Message) {
	for _, m := range all {
		if len(m.Nodes) > 0 {
			m.Message += " (on " + p.shortList(m.Nodes) + ")"
		}
		p.line(tint, "%s: %s", heading, m.Message)
	}
}

// refusals writes a line for each refusal. unreported names the nodes that have no NodeFeature, on which no rule is evaluated.
func (p *page) refusals(all []forecast.Message, unreported []string) {
	p.messages(bad, "Refused", all)
	if len(unreported) > 0 {
		p.line(notable, "Note: rules leave nodes with no NodeFeature as they are: %s", p.shortList(unreported))
	}
}
