package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"fairway/internal/policy"
	"fairway/internal/policy/matrix"
	"fairway/internal/report/network"
)

func diffCommand(streams Streams) *cobra.Command {
	var flags clusterFlags
	var applied, against []string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "diff --apply-file CHANGE.yaml | --against PATH",
		Short: "Show the connections that a change of policy would break and open",
		Long: `Show the connections that a change would break and open, before it is applied.

The present state is the manifests of -f, or else the live cluster. --apply-file applies
objects on top of it, as kubectl apply would. --against names the whole of the new state,
so that what it lacks counts as deleted. The exit status is 1 if any connection breaks,
and 3 if one may.`,
		Example: `  fairway diff --apply-file backend-egress.yaml
  fairway diff -f main/ --against branch/ --format markdown`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || len(applied)+len(against) == 0 {
				return errors.New("name the change with --apply-file CHANGE.yaml, or the whole new state with --against PATH; -f PATH is the present state")
			}
			return nil
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringArrayVar(&applied, "apply-file", nil, "manifests to apply on top of the present state (repeatable)")
	cmd.Flags().StringArrayVar(&against, "against", nil, "manifests that are the whole new state (repeatable)")
	exclude(cmd, "apply-file", "against", "give either the change or the whole new state")
	format := addChoice(cmd, "format", "the form of the result", "text", "json", "markdown")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "name every member of a large group")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		before, err := flags.compile(cmd.Context(), streams)
		if err != nil {
			return err
		}
		change, err := flags.readPaths(append(applied, against...), streams)
		if err != nil {
			return err
		}
		var after *policy.Cluster
		if len(applied) > 0 {
			after, err = before.Recompile(change)
		} else {
			after, err = before.Replace(change)
		}
		if err != nil {
			return err
		}
		d := network.NewDiff(before, after, matrix.Compare(before, after, flags.family(before)))
		dualStack := slices.ContainsFunc(before.Peers, func(p *policy.Peer) bool { return p.Address[policy.IPv6].IsValid() })
		if dualStack && flags.family(before) == policy.IPv4 {
			d.AddIPv6(matrix.Compare(before, after, policy.IPv6))
		}
		switch format.value {
		case "json":
			err = d.WriteJSON(streams.Out)
		case "markdown":
			err = d.WriteMarkdown(streams.Out)
		default:
			err = d.WriteText(streams.Out, styleFor(streams.Out, verbose))
		}
		switch {
		case err != nil:
			return err
		case len(d.Broken)+len(d.BrokenIPv6) > 0:
			return errProblem
		case len(d.MayBreak) > 0 || d.Incomplete:
			return errUnknown
		}
		return nil
	}
	return cmd
}
