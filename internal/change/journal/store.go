package journal

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fairway/internal/change/safefile"
)

// Store is a state folder. Each record is one JSON file in its journal folder.
type Store struct{ Dir string }

// RootDir is the state folder of root.
const RootDir = "/var/lib/fairway"

// DefaultDir is where the journal is kept unless --state-dir says otherwise.
func DefaultDir() string {
	if dir := os.Getenv("FAIRWAY_STATE_DIR"); dir != "" {
		return dir
	}
	home, err := os.UserHomeDir()
	if os.Geteuid() == 0 || err != nil {
		return RootDir
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "fairway")
}

func (s Store) folder() string { return filepath.Join(s.Dir, "journal") }

// NewRecord starts a record of a change by this user on this host.
func NewRecord(now time.Time) *Record {
	r := &Record{Version: FormatVersion, Time: now, Outcome: Pending, User: os.Getenv("SUDO_USER")}
	r.ID = now.Format("20060102-150405-") + strings.ToLower(rand.Text()[:4])
	r.Host, _ = os.Hostname()
	if current, err := user.Current(); err == nil {
		r.User = cmp.Or(r.User, current.Username)
	}
	return r
}

// Save writes the record to disk, whole or not at all.
func (s Store) Save(r *Record) error {
	content, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.MkdirAll(s.folder(), 0o700)
	}
	if err == nil {
		err = safefile.WriteNew(filepath.Join(s.folder(), r.ID+".json"), append(content, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	return nil
}

// Decode reads one record.
func Decode(content []byte) (*Record, error) {
	var r Record
	switch err := json.Unmarshal(content, &r); {
	case r.Version > FormatVersion:
		return nil, fmt.Errorf("journal format %d needs a newer fairway", r.Version)
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case r.Version < 1 || r.ID == "" || strings.ContainsAny(r.ID, `/\`):
		return nil, errors.New("it is not a journal record")
	}
	return &r, nil
}

// Load reads every record. Those that cannot be read are named in the error, and the rest are still returned.
func (s Store) Load() (History, error) {
	entries, err := os.ReadDir(s.folder())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot read the journal: %w: run fairway with sudo", err)
	case err != nil:
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	var history History
	var problems []error
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		path := filepath.Join(s.folder(), entry.Name())
		content, err := os.ReadFile(path)
		var r *Record
		if err == nil {
			r, err = Decode(content)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("cannot read %s: %w", path, err))
			continue
		}
		history = append(history, r)
	}
	slices.SortStableFunc(history, func(a, b *Record) int { return a.Time.Compare(b.Time) })
	return history, errors.Join(problems...)
}

// Find returns the record with this id, or the only one whose id starts or ends with it.
func (h History) Find(id string) (*Record, error) {
	matches := slices.DeleteFunc(slices.Clone(h), func(r *Record) bool {
		return id == "" || !strings.HasPrefix(r.ID, id) && !strings.HasSuffix(r.ID, "-"+id)
	})
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("there is no change %q: fairway history lists them", id)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("%d changes match %q: give more of the id", len(matches), id)
}
