package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"fairway/internal/policy/matrix"
	"fairway/internal/report"
	"fairway/internal/report/network"
)

func mapCommand(streams Streams) *cobra.Command {
	var flags clusterFlags
	var verbose bool
	cmd := &cobra.Command{
		Use:   "map",
		Short: "List who reaches whom under network policy",
		Long: `List who reaches whom on TCP, UDP and SCTP, by workload, grouping those that behave alike.
With -n it keeps the connections that start or end in that namespace.`,
		Example: `  fairway map -n production
  helm template . | fairway map -f - --format html > map.html`,
		Args: cobra.NoArgs,
	}
	flags.addTo(cmd)
	format := addChoice(cmd, "format", "the form of the map", "text", "json", "csv", "dot")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "name every member of a large group")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		only := flags.namespace
		c, err := flags.compile(cmd.Context(), streams)
		switch {
		case err != nil:
			return err
		case len(c.Peers) == 0 && len(c.Objects.Hidden) == 0:
			return errors.New("the input has no pod or workload to map")
		case only != "" && len(c.InNamespace(only)) == 0:
			return fmt.Errorf("namespace %s has no pod or workload", only)
		}
		m := network.NewMap(c, matrix.Connect(c, flags.family(c)), only)
		switch format.value {
		case "json":
			err = m.WriteJSON(streams.Out)
		case "csv":
			err = m.WriteCSV(streams.Out)
		case "dot":
			err = m.WriteDOT(streams.Out)
		default:
			err = m.WriteText(streams.Out, styleFor(streams.Out, verbose))
		}
		if format.value == "csv" || format.value == "dot" {
			for _, note := range m.Notes {
				fmt.Fprintln(streams.Err, report.Printable("Note: "+note))
			}
		}
		if err == nil && len(c.Objects.Hidden) > 0 {
			return errUnknown
		}
		return err
	}
	return cmd
}
