package stat

import "testing"

func TestNumberAsSpreadsheetsWriteIt(t *testing.T) {
	for text, want := range map[string]int64{
		"5052": 5052, "5.052": 5052, "5,052": 5052, "1 234 567": 1234567, "5052.0": 5052, "1.2E+06": 1200000, "0.125": 0, "-1": 0, "x": 0, ".": 0,
	} {
		if got := number(text); got != want {
			t.Errorf("number(%q) = %d, want %d", text, got, want)
		}
	}
}
