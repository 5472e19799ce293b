package selector_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"fairway/internal/kube"
	"fairway/internal/policy/selector"
)

// vector is an answer of Calico's own parser. Matches has one entry for each set of labels.
type vector struct {
	Selector string
	Valid    bool
	Matches  []bool
}

func readVectors(t testing.TB) (labelSets []kube.Labels, vectors []vector) {
	file, err := os.Open("testdata/vectors.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var head struct{ LabelSets []kube.Labels }
	decoder := json.NewDecoder(file)
	for err = decoder.Decode(&head); err == nil && decoder.More(); {
		vectors = append(vectors, vector{})
		err = decoder.Decode(&vectors[len(vectors)-1])
	}
	if err != nil || len(head.LabelSets) == 0 || len(vectors) == 0 {
		t.Fatalf("%d vectors: %v", len(vectors), err)
	}
	return head.LabelSets, vectors
}

func TestAgreesWithCalicosParser(t *testing.T) {
	labelSets, vectors := readVectors(t)
	for _, v := range vectors {
		s, err := selector.Parse(v.Selector)
		if (err == nil) != v.Valid {
			t.Errorf("%q gave the error %v, want valid: %t", v.Selector, err, v.Valid)
		}
		for i := 0; err == nil && i < len(v.Matches); i++ {
			if s.Matches(labelSets[i]) != v.Matches[i] {
				t.Errorf("%q on %v should be %t", v.Selector, labelSets[i], v.Matches[i])
			}
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("!(", depth) + "has(a)" + strings.Repeat(")", depth) }
	for name, c := range map[string]struct {
		text string
		want error
	}{
		"as deep as may be": {nested(selector.MaxDepth), nil},
		"one deeper":        {nested(selector.MaxDepth + 1), selector.ErrTooDeep},
		"never closed":      {strings.Repeat("(", selector.MaxLength), selector.ErrTooDeep},
		"only negations":    {strings.Repeat("!", 60000) + "all()", nil},
		"wide":              {strings.Repeat("has(a)||", 8000) + "all()", nil},
		"too long":          {nested(1 << 20), selector.ErrTooLong},
	} {
		if _, err := selector.Parse(c.text); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzStringReadsBack(f *testing.F) {
	labelSets, vectors := readVectors(f)
	for _, v := range vectors {
		f.Add(v.Selector)
	}
	f.Add("!(!has(a)) && !(a != 'x') && !(!(a not in {}))")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := selector.Parse(text)
		if err != nil {
			return
		}
		again, err := selector.Parse(s.String())
		// Printing adds spaces and brackets, which may pass a limit.
		if errors.Is(err, selector.ErrTooLong) || errors.Is(err, selector.ErrTooDeep) {
			return
		} else if err != nil {
			t.Fatalf("%q is printed as %q: %v", text, s, err)
		}
		for _, labels := range labelSets {
			if s.Matches(labels) != again.Matches(labels) {
				t.Fatalf("%q and %q differ on %v", text, s, labels)
			}
		}
	})
}
