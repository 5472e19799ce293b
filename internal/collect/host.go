package collect

import (
	"context"
	"errors"
	"time"

	"fairway/internal/evidence"
	"fairway/internal/host"
)

// HostOptions narrow what Host gathers.
type HostOptions struct {
	// PID selects the instance that has this master or worker. 0 selects them all.
	PID int
	// Since is how far back the journal is read.
	Since time.Duration
}

// Host gathers the evidence about the HAProxy instances of this machine.
func Host(_ context.Context, _ HostOptions) (evidence.Bundle, []host.Instance, error) {
	return evidence.Bundle{}, nil, errors.New("this host cannot be examined: pass the configuration and the log as files")
}
