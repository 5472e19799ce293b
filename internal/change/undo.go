package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"fairway/internal/change/journal"
	"fairway/internal/change/reload"
	"fairway/internal/change/safefile"
	"fairway/internal/host"
	"fairway/internal/model"
	"fairway/internal/phrase"
)

// Interrupted are the changes that were killed midway. One that is still under way holds its lock.
func Interrupted(history journal.History) journal.History {
	return slices.DeleteFunc(slices.Clone(history), func(r *journal.Record) bool {
		if r.Outcome != journal.Pending {
			return true
		}
		release, err := lock(r)
		if err == nil {
			release()
		}
		_, busy := errors.AsType[*Refusal](err)
		return busy
	})
}

// Recover undoes a change that was killed midway, and returns its finished record.
func Recover(ctx context.Context, id string, opts Options) (*journal.Record, error) {
	find := func() (*journal.Record, error) {
		history, _ := opts.Store.Load()
		return history.Find(id)
	}
	r, err := find()
	if err != nil {
		return nil, err
	}
	// If the folder itself is gone there is nothing to lock, and the record is closed as failed.
	if release, err := lock(r); err == nil {
		defer release()
	} else if _, busy := errors.AsType[*Refusal](err); busy {
		return nil, err
	}
	// Another run may have finished it before the lock was taken.
	if r, err = find(); err != nil || r.Outcome != journal.Pending {
		return r, err
	}
	r.Problem = strings.TrimPrefix(r.Problem+"; it was interrupted", "; ")
	undo(context.WithoutCancel(ctx), r, nil, opts)
	return r, opts.Store.Save(r)
}

// undo puts back whatever the record says may have changed, and proves that too. It needs nothing
// but the record, so it works the same after a crash, when the state before is nil.
func undo(ctx context.Context, r *journal.Record, before *Target, opts Options) {
	r.Steps = append(r.Steps, journal.Step{Name: journal.Undo, Time: time.Now()})
	// A full disk must not stop a rollback.
	_ = opts.Store.Save(r)
	opts.tell(journal.Undo, "Rolling back: "+r.Problem)
	r.Outcome, r.Proof = journal.RolledBack, nil
	err := restoreFiles(r)
	if err == nil && r.PID != 0 && (r.Began(journal.Reload) || r.Began(journal.Drain)) {
		err = restoreWorker(ctx, r, before, opts)
	}
	if err != nil {
		if r.Outcome = journal.Failed; before != nil {
			err = errors.New(before.Mask(err.Error()))
		}
		r.Problem += ". The rollback failed too: " + err.Error()
	}
}

func restoreFiles(r *journal.Record) error {
	var problems []error
	for _, f := range r.Files {
		safefile.RemoveLeftover(f.Path)
		if r.Began(journal.Write) {
			problems = append(problems, restoreFile(r, f))
		}
	}
	return errors.Join(problems...)
}

func restoreFile(r *journal.Record, f journal.File) error {
	file, err := safefile.Open(f.Path)
	if err != nil {
		return err
	}
	content, err := file.Read()
	if err != nil {
		return err
	}
	hash := journal.Hash(content)
	// A write in place that was cut short leaves the length of the old or the new text.
	torn := f.InPlace && !r.Began(journal.Reload) && !strings.Contains(r.Problem, "someone else")
	if hash != f.Before && hash != f.After && !torn {
		if !r.Began(journal.Reload) {
			r.Proof = append(r.Proof, f.Path+" was changed by someone else, and is left as it is.")
			return nil
		}
		return errors.New(f.Path + " was changed by someone else meanwhile, and is left as it is. The backup is " + f.Backup)
	}
	if hash != f.Before {
		original, err := readBackup(f)
		if err != nil {
			return err
		}
		// With the disk full, a new file has no room but the old blocks do.
		if err = put(file, f.InPlace, original); err != nil && file.Overwrite(original) != nil {
			return fmt.Errorf("%w. Restore %s from %s by hand", err, f.Path, f.Backup)
		}
	}
	r.Proof = append(r.Proof, f.Path+" is as it was, byte for byte.")
	return nil
}

func restoreWorker(ctx context.Context, r *journal.Record, before *Target, opts Options) error {
	in, err := SelectionOf(r).find()
	if err != nil {
		return err
	}
	if !in.Running() && !reload.Choose(ctx, in).Loads() {
		if before == nil {
			return nil
		}
		return errors.New("HAProxy is not running: start it")
	}
	if r.Began(journal.Reload) && len(r.Files) > 0 {
		var control *host.Socket
		if socket, err := in.Control(ctx, in.Load(in.ConfigFiles())); err == nil {
			control = &socket
		}
		// After a reload that failed, this one only clears the master's count of failures.
		next, err := reloadKeeping(ctx, in, control, r.Restore)
		neverLeft := before != nil && len(in.Workers) > 0 && before.Instance.Has(in.Workers[0].PID)
		if err != nil && !neverLeft {
			return fmt.Errorf("the files are restored, but not loaded: %w", err)
		} else if err == nil {
			in = next
		}
	}
	if err := send(ctx, in, r.Restore); err != nil {
		return err
	}
	var dead []*model.Server
	if before != nil {
		for _, b := range before.Site.Backends {
			dead = append(dead, b.Where((*model.Server).Failing)...)
		}
	}
	proof, err := retryUntilChecked(dead, len(r.Restore) > 0, func() ([]string, error) {
		opts.Probe.Patience = quickLook
		now, err := survey(ctx, in.PID, func(*model.Server) bool { return false }, false, opts)
		if err != nil {
			return nil, err
		}
		return proveServing(ctx, before, now)
	})
	r.Proof = append(append(r.Proof, "Worker "+phrase.List(workerPIDs(in))+" runs the old configuration."), proof...)
	return err
}
