package redact

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func copied(t *testing.T, text string) string {
	t.Helper()
	var out strings.Builder
	if readErr, writeErr := New("Known-secret").Copy(&out, strings.NewReader(text)); readErr != nil || writeErr != nil {
		t.Fatal(readErr, writeErr)
	}
	return out.String()
}

func TestCopyMasksAsTextDoesWhereverABatchEnds(t *testing.T) {
	secrets := "stats auth a:hunter2\n-----BEGIN PRIVATE KEY-----\n" + strings.Repeat(strings.Repeat("QUJD", 16)+"\n", 4) +
		"-----END PRIVATE KEY-----\nsaw Known-secret"
	for short := 0; short < len(secrets); short += 13 {
		text := strings.Repeat(" ", batchSize-short) + "\n" + secrets
		if got := copied(t, text); got != New("Known-secret").Text(text) || strings.Contains(got, "QUJD") {
			t.Errorf("%d bytes before the end of a batch:\n%s", short, strings.TrimSpace(got))
		}
	}
}

func TestCopyShortensAnEndlessLineAndKeepsTheLineNumbers(t *testing.T) {
	got := copied(t, strings.Repeat("Known-secret ", MaxLine/10)+"\nnext\n")
	if len(got) > 2*batchSize || strings.Contains(got, "Known") || strings.Count(got, "\n") != 2 || !strings.HasSuffix(got, "\nnext\n") {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-40:])
	}
}

func TestCopyKeepsWhatCameBeforeAnError(t *testing.T) {
	var out strings.Builder
	damage := errors.New("damaged")
	readErr, writeErr := New().Copy(&out, io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(damage)))
	if !errors.Is(readErr, damage) || writeErr != nil || out.String() != "a\nb" {
		t.Errorf("%q, %v, %v", &out, readErr, writeErr)
	}
}
