package host

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAReplyIsBounded(t *testing.T) {
	full := strings.Repeat("x", MaxReply)
	if reply, err := readReply(strings.NewReader(full)); err != nil || reply != full {
		t.Errorf("at the limit: %d bytes, %v", len(reply), err)
	}
	if _, err := readReply(strings.NewReader(full + "x")); !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestAnEndlessJournalEntryIsNotCalledSlow(t *testing.T) {
	if !exists("/run/systemd/journal") && !exists("/var/log/journal") {
		t.Skip("this host keeps no journal")
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "journalctl"), []byte("#!/bin/sh\nexec cat /dev/zero\n"), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	_, err := Instance{Unit: "haproxy.service"}.Journal(t.Context(), time.Time{})
	wantObstacle(t, err, "larger than 32 MiB")
}
