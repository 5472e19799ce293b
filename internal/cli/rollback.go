package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"fairway/internal/change"
	"fairway/internal/change/journal"
	"fairway/internal/model"
)

func rollbackCommand(streams Streams) *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "rollback [ID]",
		Short: "Restore the files of a change from their backups, and reload",
		Long: `Restore the files of a change from their backups, byte for byte, and reload.
With no ID it takes the latest change that is still in force.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeChanges(&flags.stateDir),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.options.Force, "force", false, "roll back although the file has been edited since; that text is backed up too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run := flags.start(streams)
		return run.run(cmd.Context(), func(ctx context.Context, history journal.History) (*change.Plan, []string, error) {
			id := strings.Join(args, "")
			// The interrupted change is the one that was meant, and the one before it must stay.
			if named, _ := history.Find(id); run.recovered && (id == "" || named != nil && !named.Took()) || id == "" && len(change.Interrupted(history)) > 0 {
				return nil, nil, nil
			}
			record, err := change.ToRollBack(history, id)
			if err != nil {
				return nil, nil, err
			}
			proposal, err := change.ProposeRollback(record, flags.options.Force)
			if err != nil {
				return nil, nil, err
			}
			proposal.Command = flags.commandLine("rollback", record.ID)
			target, err := change.Find(ctx, change.SelectionOf(record), func(*model.Server) bool { return false }, flags.options)
			if err != nil {
				return nil, nil, err
			}
			return planFor(ctx, target, proposal, flags.options, true)
		})
	}
	return cmd
}
