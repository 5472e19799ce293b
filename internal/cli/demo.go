package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fairway/internal/demo"
	"fairway/internal/doctor"
	"fairway/internal/report"
)

func demoCommand(streams Streams) *cobra.Command {
	var names []string
	for _, incident := range demo.Incidents() {
		names = append(names, incident.Name)
	}
	cmd := &cobra.Command{
		Use:       "demo [NAME]",
		Short:     "Diagnose the built-in example incidents",
		Long:      "Diagnose the built-in example incidents: " + strings.Join(names, ", ") + ".\nIt reads nothing from this host and opens no connection.",
		Example:   "  fairway demo\n  fairway demo slow-healthz --format html > report.html",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names,
	}
	format := addChoice(cmd, "format", "the form of the report; all but text need a NAME", "text", "json", "sarif", "html")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && !slices.Contains(names, args[0]) {
			return fmt.Errorf("there is no example %q: choose one of %s", args[0], strings.Join(names, ", "))
		}
		if len(args) == 0 && format.value != "text" {
			return fmt.Errorf("--format %s shows one example: name one of %s", format.value, strings.Join(names, ", "))
		}
		for i, incident := range demo.Incidents() {
			if len(args) == 1 && args[0] != incident.Name {
				continue
			}
			if err := showIncident(cmd, streams.Out, incident, format.value, i > 0 && len(args) == 0); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func showIncident(cmd *cobra.Command, out io.Writer, incident demo.Incident, format string, afterAnother bool) error {
	bundle, err := incident.Bundle(time.Now())
	if err != nil {
		return err
	}
	r := doctor.Diagnose(cmd.Context(), bundle, doctor.Options{}).Report()
	if format != "text" {
		return writeReport(out, r, format, false)
	}
	page := report.Page{Style: styleFor(out, false)}
	if afterAnother {
		page.End()
	}
	page.Line(report.Bold, "== "+incident.Name+": "+incident.Story)
	page.End()
	if _, err := io.WriteString(out, page.String()); err != nil {
		return err
	}
	return r.WriteText(out, page.Style)
}
