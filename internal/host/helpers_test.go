package host

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func web(address string) string {
	return "defaults\n mode http\n timeout connect 1s\n timeout client 1m\n timeout server 1m\n" +
		"frontend web\n bind " + address + "\n http-request return status 200\n"
}

func wantValid(t testing.TB, in Instance, paths []string, want bool) {
	t.Helper()
	verdict, err := in.Validate(t.Context(), paths)
	if err != nil || verdict.Valid != want {
		t.Errorf("got %+v, %v; want valid = %v", verdict, err, want)
	}
}

func wantEdited(t testing.TB, in Instance, edited map[string]string, want bool) string {
	t.Helper()
	verdict, err := in.ValidateEdited(t.Context(), edited)
	if err != nil || verdict.Valid != want || strings.Contains(verdict.Output, descriptorFolder) {
		t.Errorf("got %+v, %v; want valid = %v", verdict, err, want)
	}
	return verdict.Output
}

func wantObstacle(t testing.TB, err error, part string) {
	t.Helper()
	if !errors.As(err, new(*Obstacle)) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an obstacle with %q", err, part)
	}
}

func wantIn(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in:\n%s", part, text)
	}
}
