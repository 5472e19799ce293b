package model

import (
	"fmt"
	"iter"
	"regexp"
	"strings"
)

var (
	promptLine   = regexp.MustCompile("(?m)^(```|\\$ |\\[?[\\w.-]+@[\\w.-]+[: ][^#$\n]*[#$] )")
	manifestLine = regexp.MustCompile(`^(\s|#|- |---|(apiVersion|kind|metadata|spec|status|items|subsets|endpoints|ports|addressType|data|stringData|type):)`)
	// compactJSON is an object or an array of them on one line, as jq -c and the API server print it.
	compactJSON = regexp.MustCompile(`^\[?\{ ?"(apiVersion|kind|metadata|items)":`)
	// policyHead is the first two lines of a policy, however it is indented or quoted.
	policyHead = regexp.MustCompile(`apiVersion"?: \S+ *\r?\n[\s>]*"?kind"?: "?\w*NetworkPolicy\b|kind"?: "?\w*NetworkPolicy"?,? *\r?\n[\s>]*"?apiVersion`)
)

// pastedManifests keeps the stretches of a ticket or terminal session that are manifests, on their own lines.
func pastedManifests(text string) string {
	var kept strings.Builder
	// closing is the line that will end the JSON in which this one stands.
	inYAML, closing, keeping := false, "", false
	for line := range strings.Lines(text) {
		bare := strings.TrimRight(line, " \r\n")
		if closing == "" {
			closing = closingOf(bare)
		}
		inYAML = strings.HasPrefix(line, "apiVersion:") || strings.HasPrefix(line, "kind:") || strings.HasPrefix(line, "- apiVersion:") ||
			inYAML && manifestLine.MatchString(line)
		keep := inYAML || closing != "" || isCompactManifest(bare)
		switch {
		case keep:
			kept.WriteString(line)
		case keeping:
			// What follows a fence is parsed by itself, as YAML or as JSON.
			kept.WriteString("```\n")
		default:
			kept.WriteString("\n")
		}
		if keeping = keep; bare == closing {
			closing = ""
		}
	}
	return kept.String()
}

func closingOf(line string) string {
	switch line {
	case "{":
		return "}"
	case "[":
		return "]"
	}
	return ""
}

func isCompactManifest(line string) bool {
	head := line[:min(len(line), 64)]
	return strings.Contains(head, "{") && compactJSON.MatchString(head) && !otherDocument.MatchString(head)
}

// unreadPolicy explains the first policy that a text shows and its kept part lacks, or returns "".
func unreadPolicy(name, text, kept string) string {
	if !strings.Contains(text, "NetworkPolicy") {
		return ""
	}
	keptLines, stop := iter.Pull(strings.Lines(kept))
	defer stop()
	// A policy's kind stands before or after its apiVersion.
	n, previous, previousKept := 0, "", false
	for line := range strings.Lines(text) {
		same, _ := keptLines()
		n++
		mayBeHead := strings.Contains(line, "NetworkPolicy") || strings.Contains(previous, "NetworkPolicy")
		if same != line && !previousKept && mayBeHead && policyHead.MatchString(previous+line) {
			return fmt.Sprintf("%s:%d: save this policy as a file of its own. It is not read while it is indented, quoted or inside a long log%s", name, n-1, NoVerdict)
		}
		previous, previousKept = line, same == line
	}
	return ""
}
