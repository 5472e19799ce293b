package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fairway/internal/cluster"
	"fairway/internal/collect"
	"fairway/internal/evidence"
	"fairway/internal/kube"
	"fairway/internal/policy"
	"fairway/internal/source"
)

// clusterFlags say which cluster a question about network policy is about.
type clusterFlags struct {
	files     []string
	live      cluster.Options
	namespace string
	version   string
	podCIDRs  []string
	ipv6      bool
}

func (f *clusterFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "file", "f", nil, "manifests: a file, a folder, or - for standard input (repeatable; default: the live cluster)")
	flags.StringVar(&f.live.Kubeconfig, "kubeconfig", "", "the kubeconfig of the live cluster")
	flags.StringVar(&f.live.Context, "context", "", "the kubeconfig context to use")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace of names and manifests that give none")
	flags.StringVar(&f.version, "calico-version", "", "such as 3.32 (default: detected; if unknown, every kind is enforced)")
	flags.StringSliceVar(&f.podCIDRs, "pod-cidr", nil, "where workloads with no pod yet get their addresses (default: detected, or any private range)")
	flags.BoolVar(&f.ipv6, "ipv6", false, "judge IPv6 traffic, where pods have both families")
	exclude(cmd, "file", "kubeconfig", "give either manifests or the live cluster")
	exclude(cmd, "file", "context", "give either manifests or the live cluster")
}

func (f *clusterFlags) options() (policy.Options, error) {
	opts := policy.Options{Complete: len(f.files) == 0}
	var err error
	if f.version != "" {
		if opts.Version, err = policy.ParseVersion(f.version); err != nil {
			return opts, err
		}
	}
	for _, text := range f.podCIDRs {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return opts, fmt.Errorf("--pod-cidr %q is not a network such as 10.244.0.0/16", text)
		}
		opts.PodCIDRs = append(opts.PodCIDRs, prefix)
	}
	return opts, nil
}

func (f *clusterFlags) family(c *policy.Cluster) policy.Family {
	if f.ipv6 {
		return policy.IPv6
	}
	return c.MainFamily()
}

func (f *clusterFlags) compile(ctx context.Context, streams Streams) (*policy.Cluster, error) {
	opts, err := f.options()
	if err != nil {
		return nil, err
	}
	var objects *kube.Objects
	if len(f.files) > 0 {
		objects, err = f.readPaths(f.files, streams)
	} else {
		var listing cluster.Listing
		if listing, err = cluster.List(ctx, f.live); err == nil {
			f.namespace = cmp.Or(f.namespace, listing.Namespace)
			objects, err = readManifests(listing.Items, nil, f.namespace)
		}
	}
	if err != nil {
		return nil, err
	}
	return policy.Compile(objects, opts)
}

func (f *clusterFlags) readPaths(paths []string, streams Streams) (*kube.Objects, error) {
	objects, err := readManifests(collect.Paths(paths, streams.In, time.Now()).Items, paths, f.namespace)
	if err == nil && objects.Count == 0 {
		err = errors.New("there is no Kubernetes object in " + strings.Join(paths, " or "))
	}
	return objects, err
}

// readManifests fails on anything that could hide a policy, since a verdict without it could be wrong.
// Other files that merely lie in a folder are passed over.
func readManifests(items []evidence.Item, named []string, namespace string) (*kube.Objects, error) {
	objects := &kube.Objects{}
	for _, item := range items {
		text, err := readWhole(item, kube.MaxFileSize)
		explicit := slices.Contains(named, item.Name) || item.Name == "stdin"
		meant := explicit || slices.ContainsFunc([]string{".yaml", ".yml", ".json"}, func(ext string) bool { return strings.HasSuffix(strings.TrimSuffix(item.Name, ".gz"), ext) })
		_, binary := errors.AsType[*evidence.BinaryError](err)
		switch {
		case binary && !meant:
			continue
		case err != nil:
			return nil, fmt.Errorf("cannot read %s: %w", item.Name, err)
		case !meant && !startsAsManifest(text) || !explicit && !kube.LooksLikeManifest(text):
			continue
		case !kube.LooksLikeManifest(text) && strings.Contains(text, "NAME"):
			return nil, fmt.Errorf("%s is a table, and not manifests: add -o yaml to kubectl get", item.Name)
		}
		before := objects.Count
		if err := objects.Read(source.NewFile(item.Name, text), namespace); err != nil {
			return nil, err
		}
		if explicit && objects.Count == before && !kube.LooksLikeManifest(text) && !onlyComments(text) {
			return nil, fmt.Errorf("%s holds no Kubernetes object", item.Name)
		}
	}
	return objects, nil
}

// startsAsManifest tells a manifest under any name from a README that quotes one.
func startsAsManifest(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line != "---" && line[0] != '#' && line[0] != '$' {
			return line[0] == '{' || strings.HasPrefix(line, "apiVersion:") || strings.HasPrefix(line, "kind:")
		}
	}
	return false
}

func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line != "---" && line[0] != '#' {
			return false
		}
	}
	return true
}

func readWhole(item evidence.Item, limit int64) (string, error) {
	text, err := item.Text()
	if err != nil {
		return "", err
	}
	defer text.Close()
	content, err := io.ReadAll(io.LimitReader(text, limit+1))
	if int64(len(content)) > limit {
		return "", fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return string(content), err
}
