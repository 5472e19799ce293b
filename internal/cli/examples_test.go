package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var (
	// invocation runs from the program's name to whatever ends a command in a shell.
	invocation = regexp.MustCompile(`(?m)(?:^\s*|\$ |sudo |kubectl |\| )fairway((?: +[^\s#|>&][^\s]*)+)`)
	fence      = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	inlineCode = regexp.MustCompile("`([^`]+)`")
	// substitution is another command, whose flags are not ours.
	substitution = regexp.MustCompile(`"\$\([^)]*\)"`)
	// placeholder stands for the reader's own words.
	placeholder = regexp.MustCompile(`^(\.\.\.|[A-Z]+)$`)
)

func fullTree() *cobra.Command {
	root := newRoot(Streams{})
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	return root
}

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

func findCommand(words []string) (*cobra.Command, []string, error) {
	if placeholder.MatchString(words[0]) {
		words = words[1:]
	}
	cmd, rest, err := fullTree().Find(words)
	if err != nil {
		return nil, nil, err
	}
	if cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") && !placeholder.MatchString(rest[0]) {
		return nil, nil, fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	return cmd, rest, nil
}

// parseWhole judges a complete command line as a run would, short of running it.
func parseWhole(words []string) error {
	cmd, rest, err := findCommand(words)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateFlagGroups())
}

// parseFragment judges a mention in prose, which may lack arguments or have placeholders for them.
func parseFragment(words []string) error {
	cmd, rest, err := findCommand(words)
	if err != nil {
		return err
	}
	for i, word := range rest {
		var flag *pflag.Flag
		switch name, _, _ := strings.Cut(word, "="); {
		case strings.HasPrefix(name, "--"):
			flag = cmd.Flags().Lookup(name[2:])
		case len(name) == 2 && name[0] == '-':
			flag = cmd.Flags().ShorthandLookup(name[1:])
		default:
			continue
		}
		if flag == nil {
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), word)
		}
		if c, ok := flag.Value.(*choice); ok && i+1 < len(rest) && !placeholder.MatchString(rest[i+1]) && !slices.Contains(c.allowed, rest[i+1]) {
			return fmt.Errorf("%s %s takes %s", cmd.CommandPath(), word, c.Type())
		}
	}
	return nil
}

func invocations(script string) (found [][]string) {
	for _, match := range invocation.FindAllStringSubmatch(substitution.ReplaceAllString(script, "N"), -1) {
		found = append(found, strings.Fields(match[1]))
	}
	return found
}

// mentions finds commands in inline code. Prose often leaves out the program's name before a command with a flag.
func mentions(prose string) (found [][]string) {
	root := fullTree()
	for _, match := range inlineCode.FindAllStringSubmatch(prose, -1) {
		words := strings.Fields(match[1])
		if len(words) > 1 && strings.HasPrefix(words[1], "-") && slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == words[0] }) {
			words = append([]string{"fairway"}, words...)
		}
		found = append(found, invocations(strings.Join(words, " "))...)
	}
	return found
}

func TestExamplesInHelpParse(t *testing.T) {
	for _, cmd := range everyCommand(fullTree()) {
		for line := range strings.Lines(cmd.Example) {
			found := invocations(line)
			if len(found) == 0 {
				t.Errorf("%s --help: this example runs no fairway: %s", cmd.CommandPath(), line)
			}
			for _, words := range found {
				if err := parseWhole(words); err != nil {
					t.Errorf("%s --help: %s: %v", cmd.CommandPath(), strings.TrimSpace(line), err)
				}
			}
		}
	}
}

func TestCommandsInPagesExist(t *testing.T) {
	seen := 0
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "testdata", "dist"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		page, err := os.ReadFile(path)
		found := mentions(fence.ReplaceAllString(string(page), ""))
		for _, block := range fence.FindAllStringSubmatch(string(page), -1) {
			if block[1] == "sh" {
				found = append(found, invocations(block[2])...)
			}
		}
		for _, words := range found {
			if err := parseFragment(words); err != nil {
				t.Errorf("%s: fairway %s: %v", path, strings.Join(words, " "), err)
			}
		}
		seen += len(found)
		return err
	})
	if err != nil || seen < 50 {
		t.Fatalf("found %d commands: %v", seen, err)
	}
}

func TestWrongExamplesAreCaught(t *testing.T) {
	for _, prose := range []string{
		"`fairway docter`", "`sudo fairway server delete a/b`", "`fairway why ... --apply`", "`fix\n--dry-run`",
		"`kubectl fairway map -x`", "`cat a | fairway doctor - --format yaml`",
	} {
		if found := mentions(prose); len(found) != 1 || parseFragment(found[0]) == nil {
			t.Errorf("%s was not caught: %q", prose, found)
		}
	}
	for _, line := range []string{"fairway why a b", "fairway doctor --pid x", "fairway doctor --probe --no-probe"} {
		if parseWhole(invocations(line)[0]) == nil {
			t.Errorf("%s was not caught", line)
		}
	}
}
