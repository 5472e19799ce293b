package change

import (
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"fairway/internal/change/journal"
	"fairway/internal/redact"
	"fairway/internal/source"
)

// ProposeRepeat makes a recorded change again. The evidence that led to a fix may be long gone,
// so it goes by the record's diff and not by a new diagnosis.
func ProposeRepeat(r *journal.Record) (Proposal, error) {
	p := Proposal{What: r.What, Why: append([]string{"It repeats change " + r.ID + "."}, r.Why...)}
	for _, f := range r.Files {
		content, err := os.ReadFile(f.Path)
		if err != nil {
			return p, err
		}
		text, exact := string(content), false
		if journal.Hash(text) == f.Before {
			patched, err := udiff.ApplyUnified(f.Diff, text)
			if exact = err == nil && journal.Hash(patched) == f.After; exact {
				text = patched
			}
		}
		if !exact && journal.Hash(text) != f.After {
			if text, err = applyHunks(f, text); err != nil {
				return p, err
			}
		}
		if text != string(content) {
			p.Rewrites = append(p.Rewrites, source.Rewrite{File: source.NewFile(f.Path, string(content)), Text: text})
		}
	}
	return p, nil
}

// applyHunks finds each hunk by its text, since the lines around it may have moved.
func applyHunks(f journal.File, text string) (string, error) {
	for _, hunk := range strings.Split(f.Diff, "\n@@")[1:] {
		before, after := "\n", "\n"
		_, body, _ := strings.Cut(hunk, "\n")
		for line := range strings.SplitSeq(strings.TrimSuffix(body, "\n"), "\n") {
			if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "-") {
				before += line[1:] + "\n"
			}
			if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "+") {
				after += line[1:] + "\n"
			}
		}
		padded := "\n" + text
		done := after != "\n" && strings.Count(padded, after) == 1
		switch fits := before != "\n" && strings.Count(padded, before) == 1; {
		case strings.Contains(after, redact.Mask):
			return "", refuse("the change touched a line with a secret, which the journal does not hold: run fairway fix instead")
		case done && (!fits || strings.Contains(after, before)):
		case fits:
			text = strings.Replace(padded, before, after, 1)[1:]
		default:
			return "", refuse(f.Path + " now differs where the change was made: run fairway fix instead")
		}
	}
	return text, nil
}
