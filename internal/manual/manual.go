// Package manual writes the reference of a command tree, as Markdown and as man pages.
package manual

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commands lists cmd and all that its help shows below it, each parent before its children.
func commands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range children(cmd) {
		all = append(all, commands(child)...)
	}
	return all
}

func children(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return !child.IsAvailableCommand() })
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func synopsis(cmd *cobra.Command) string {
	if cmd.HasAvailableSubCommands() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

// A paragraph is prose, unless a line of it is indented: then its layout is kept.
type paragraph struct {
	text     string
	verbatim bool
}

func description(cmd *cobra.Command) []paragraph {
	var all []paragraph
	for text := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		all = append(all, paragraph{text, strings.Contains("\n"+text, "\n ") || strings.Contains(text, "\t")})
	}
	return all
}

// An option is a flag as it is typed, such as "-f, --file", with the name of its value.
type option struct{ names, value, meaning string }

func options(cmd *cobra.Command) []option {
	var all []option
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		o := option{names: "--" + flag.Name}
		if flag.Shorthand != "" {
			o.names = "-" + flag.Shorthand + ", " + o.names
		}
		if o.value, o.meaning = pflag.UnquoteUsage(flag); o.value == "stringArray" || o.value == "strings" {
			o.value = "string"
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			o.meaning += " (default " + flag.DefValue + ")"
		}
		all = append(all, o)
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return all
}

// examples returns them without the indent that help gives them.
func examples(cmd *cobra.Command) string {
	return strings.ReplaceAll(strings.TrimPrefix(cmd.Example, "  "), "\n  ", "\n")
}
