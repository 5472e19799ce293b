package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fairway/internal/cli"
	"fairway/internal/report"
)

func doctorJSON(t *testing.T, args ...string) (report.Report, int) {
	t.Helper()
	var out, errs bytes.Buffer
	status := cli.Run(t.Context(), "fairway", append([]string{"doctor", "--format", "json"}, args...), cli.Streams{In: strings.NewReader(""), Out: &out, Err: &errs})
	var r report.Report
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatalf("exit status %d, %v: %s", status, err, &errs)
	}
	return r, status
}

// anonymous copies a case's evidence under names that say nothing, and returns where the expected line went.
func anonymous(t *testing.T, name string) (folder, where string) {
	t.Helper()
	source := filepath.Join("testdata", "cases", name)
	entries, err := os.ReadDir(source)
	expect, expectErr := os.ReadFile(filepath.Join(source, "expect.txt"))
	if err != nil || expectErr != nil {
		t.Fatal(err, expectErr)
	}
	_, where, _ = strings.Cut(string(expect), "where: ")
	where, _, _ = strings.Cut(where, "\n")
	folder = t.TempDir()
	for i, entry := range entries {
		content, err := os.ReadFile(filepath.Join(source, entry.Name()))
		copied := filepath.Join(folder, fmt.Sprint("file", i))
		if err == nil && entry.Name() != "expect.txt" {
			err = os.WriteFile(copied, content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		if line, found := strings.CutPrefix(where, entry.Name()+":"); found {
			where = copied + ":" + line
		}
	}
	return folder, where
}

func TestFirstFindingIsTheCause(t *testing.T) {
	for name, cause := range map[string]string{
		"canary-cut-off":             "policy-denies-connection",
		"cert-lacks-vip":             "cert-lacks-address",
		"check-401-anonymous-off":    "check-unauthorized",
		"check-options-on-own-lines": "config-misplaced-option",
		"check-without-tls":          "check-without-tls",
		"dead-servers":               "server-dead",
		"double-tls":                 "double-tls",
		"global-maxconn-reached":     "maxconn-reached",
		"healthz-misses-shutdown":    "check-misses-shutdown",
		"host-acl-in-tcp-mode":       "http-acl-in-tcp-mode",
		"hung-master-stays-up":       "check-too-shallow",
		"idle-timeout-cuts-logs":     "idle-timeout-cuts-streams",
		"missing-final-newline":      "config-no-final-newline",
		"nbproc-removed":             "config-removed-keyword",
		"no-maxconn-oom":             "file-table-too-large",
		"selinux-denies-bind":        "selinux-denies-port",
		"slow-healthz":               "check-deadline-too-short",
		"ssl-hello-chk":              "check-too-shallow",
		"static-pod-cpu":             "file-table-too-large",
		"static-pod-empty-config":    "config-mount-empty",
		"tcp-check-handshake-noise":  "check-log-noise",
		"ticket-fragment":            "accept-queue-stalled",
		"vip-not-local":              "bind-address-not-local",
	} {
		t.Run(name, func(t *testing.T) {
			folder, where := anonymous(t, name)
			r, _ := doctorJSON(t, folder)
			if len(r.Findings) == 0 {
				t.Fatal("no finding")
			}
			first := r.Findings[0]
			if at := fmt.Sprint(first.At.File, ":", first.At.Line); first.Check != cause || where != "none" && at != where {
				t.Errorf("the first finding is %s at %s, want %s at %s", first.Check, at, cause, where)
			}
		})
	}
}

func TestHealthySystemsHaveNoError(t *testing.T) {
	for _, name := range []string{"healthy", "healthy-static-pod", "healthy-steady"} {
		folder, _ := anonymous(t, name)
		if r, status := doctorJSON(t, folder); status != 0 || len(r.APIBackends) == 0 {
			t.Errorf("%s: exit status %d, %d API backends, findings %+v", name, status, len(r.APIBackends), r.Findings)
		}
	}
}

// The public files may be broken, but none of them is known to have a fault that needs a running system to show.
func TestPublicConfigsGetOnlyErrorsOfTheFileItself(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/public/haproxy-cfg/*.cfg*")
	if len(paths) == 0 {
		t.Skip("the public configs, which are not part of this repository, are not in ../shared/public/haproxy-cfg")
	}
	for _, path := range paths {
		r, _ := doctorJSON(t, path)
		if !slices.Contains(r.Inputs[0].ReadAs, "configuration") {
			t.Errorf("%s was read as %v", path, r.Inputs[0].ReadAs)
		}
		for _, f := range r.Findings {
			if f.Severity == "error" && !strings.HasPrefix(f.Check, "config-") && f.Check != "no-server-left" {
				t.Errorf("%s: %s", path, f.Title)
			}
		}
	}
}
