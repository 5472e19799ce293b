package cli

import (
	"archive/tar"
	"errors"
	"io"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"fairway/internal/manual"
)

func manpagesCommand(streams Streams) *cobra.Command {
	const example = "fairway manpages | sudo tar -x -C /usr/local/share/man"
	return &cobra.Command{
		Use:     "manpages",
		Short:   "Print the man pages as a tar archive",
		Example: "  " + example,
		Hidden:  true,
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			if terminalWidth(streams.Out) > 0 {
				return errors.New("the pages come as an archive: run " + example)
			}
			date, archive := commitTime(), tar.NewWriter(streams.Out)
			for _, page := range manual.Pages(documented(), date) {
				if err := archive.WriteHeader(&tar.Header{Name: "man1/" + page.File, Mode: 0o644, Size: int64(len(page.Roff)), ModTime: date}); err != nil {
					return err
				}
				if _, err := io.WriteString(archive, page.Roff); err != nil {
					return err
				}
			}
			return archive.Close()
		},
	}
}

// documented is the tree that the manual describes, whatever name this process was started under.
func documented() *cobra.Command {
	root := newRoot(Streams{})
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		// The help of each shell is about where its files go, which a package has seen to.
		if cmd.Name() == "completion" {
			cmd.RemoveCommand(slices.Clone(cmd.Commands())...)
			cmd.Use, cmd.Run = "completion bash|zsh|fish|powershell", cmd.HelpFunc()
		}
	}
	return root
}

// commitTime dates the pages, so that two builds of one commit give the same ones.
func commitTime() time.Time {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if date, err := time.Parse(time.RFC3339, setting.Value); err == nil && setting.Key == "vcs.time" {
				return date
			}
		}
	}
	return time.Now().Truncate(time.Second)
}
