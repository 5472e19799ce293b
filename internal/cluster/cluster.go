// Package cluster reads from a Kubernetes API server all that bears on network policy. It only lists.
package cluster

import (
	"context"
	"errors"

	"fairway/internal/evidence"
)

// Options pick a cluster as kubectl's flags do.
type Options struct{ Kubeconfig, Context string }

// Listing is a cluster's objects as JSON, which is read like any file of manifests.
type Listing struct {
	Items []evidence.Item
	// Namespace is the context's own.
	Namespace string
}

// List fetches the objects.
func List(context.Context, Options) (Listing, error) {
	return Listing{}, errors.New("name the manifests with -f")
}
