package manual_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"fairway/internal/lab"
	"fairway/internal/manual"
)

func tree() *cobra.Command {
	run := func(*cobra.Command, []string) {}
	child := &cobra.Command{
		Use: "child NAME", Short: "Do *one* thing", Run: run,
		Long:    ".hidden files, <b>, a\\n and\n'quotes'.\n\n  kept   apart",
		Example: `  tool child --form=a ~/x | grep '^a\.b'`,
	}
	child.Flags().StringP("form", "f", "a", "the `a|b` form")
	child.Flags().Bool("secret", false, "")
	_ = child.Flags().MarkHidden("secret")
	root := &cobra.Command{Use: "tool", Short: "A tool", Version: "v1"}
	root.PersistentFlags().Bool("loud", false, "say more")
	root.AddCommand(child, &cobra.Command{Use: "secret", Hidden: true, Run: run})
	return root
}

func requireTexts(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			t.Errorf("%q is not in:\n%s", text, page)
		}
	}
	if strings.Contains(page, "secret") {
		t.Errorf("what is hidden is shown:\n%s", page)
	}
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	t.Parallel()
	requireTexts(t, manual.Markdown(tree()),
		`| [child](#tool-child) | Do \*one\* thing |`, "## tool child\n", `\<b>, a\\n`, "```text\n  kept   apart\n```",
		"| `-f, --form a\\|b` | the a\\|b form (default a) |\n| `--loud` | say more |")
}

func TestManPagesKeepTextAsText(t *testing.T) {
	t.Parallel()
	pages := manual.Pages(tree(), time.Unix(0, 0).UTC())
	if len(pages) != 2 || pages[1].File != "tool-child.1" {
		t.Fatalf("pages = %v", pages)
	}
	cmd := exec.Command(lab.Need(t, "mandoc"), "-T", "utf8", "-W", "warning")
	cmd.Stdin = strings.NewReader(pages[1].Roff)
	shown, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, shown)
	}
	overstruck := regexp.MustCompile(".\b")
	requireTexts(t, overstruck.ReplaceAllString(string(shown), ""),
		`.hidden files, <b>, a\n and 'quotes'.`, "kept   apart", "-f, --form a|b", "--loud", `tool child --form=a ~/x | grep '^a\.b'`, "tool(1)")
}
