package cli

import (
	"context"
	"time"

	"fairway/internal/collect"
	"fairway/internal/doctor"
	"fairway/internal/evidence"
)

// follow gathers one round's evidence.
func (e *evidenceFlags) follow(ctx context.Context, paths []string, opts *doctor.Options) (bundle evidence.Bundle, err error) {
	if len(paths) > 0 {
		bundle = e.follower.Paths(paths, time.Now())
	} else {
		bundle, opts.Instances, err = e.follower.Host(ctx, collect.HostOptions{PID: e.pid, Since: opts.Since})
	}
	opts.Followed = e.follower.Logs()
	return bundle, err
}
