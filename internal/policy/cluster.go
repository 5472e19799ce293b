package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fairway/internal/kube"
)

// Version is a Calico release: the 29 of 3.29. It is 0 if unknown, and then every kind is enforced.
type Version int

// The releases at which enforcement changed.
const (
	withTiers    Version = 29
	withBaseline Version = 30
	withCNP      Version = 32
)

var versionText = regexp.MustCompile(`^v?3\.(\d+)`)

// ParseVersion reads "3.32" or "v3.32.1".
func ParseVersion(text string) (Version, error) {
	m := versionText.FindStringSubmatch(text)
	if m == nil {
		return 0, fmt.Errorf("%q is not a Calico version such as 3.32", text)
	}
	minor, err := strconv.Atoi(m[1])
	return Version(minor), err
}

func (v Version) String() string { return "3." + strconv.Itoa(int(v)) }

func (v Version) before(other Version) bool { return v != 0 && v < other }

// Options tell what the objects do not.
type Options struct {
	Version  Version
	PodCIDRs []netip.Prefix
	// Complete says that the objects are a whole cluster, so that what is not among them does not exist.
	Complete bool
}

// Cluster is compiled policy, with the pods and Services that it is about.
type Cluster struct {
	Objects *kube.Objects
	Version Version
	// UsesCalico says that Calico is known to be what enforces the policies.
	UsesCalico bool
	Tiers      []*Tier
	Ignored    []Ignored
	Sets       []NetworkSet
	Peers      []*Peer
	Services   []*Service
	// PodRange is where a pod with no known address is taken to get one, by Family.
	PodRange [2][]netip.Prefix

	options     Options
	nodeRange   [2][]netip.Prefix
	inherited   map[string]kube.Labels
	accounts    map[string]kube.Labels
	byNamespace map[string][]*Peer
	podAt       map[netip.Addr]*Peer
	nodeAt      map[netip.Addr]string
	tunnels     map[string][]netip.Addr
	serviceByID map[string]*Service
}

// MaxPeers is the most pods and podless workloads that a cluster may have.
const MaxPeers = 150000

// Compile builds a cluster. An invalid policy is no error: it is ignored, as it would be by Calico.
func Compile(objects *kube.Objects, opts Options) (*Cluster, error) {
	c := &Cluster{
		Objects: objects, options: opts, Version: cmp.Or(opts.Version, detectVersion(objects)),
		inherited: map[string]kube.Labels{}, accounts: map[string]kube.Labels{}, byNamespace: map[string][]*Peer{},
		podAt: map[netip.Addr]*Peer{}, nodeAt: map[netip.Addr]string{}, tunnels: map[string][]netip.Addr{}, serviceByID: map[string]*Service{},
	}
	if len(objects.Pods) > MaxPeers {
		return nil, fmt.Errorf("there are more than %d pods and workloads", MaxPeers)
	}
	c.UsesCalico = c.Version != 0 || slices.ContainsFunc(objects.Others, kube.Object.IsCalico)
	for _, namespace := range objects.Namespaces {
		c.inherited[namespace.Name] = namespaceLabels(namespace)
	}
	for _, account := range objects.Accounts {
		c.accounts[account.ID()] = account.Labels
	}
	c.findRanges(objects)
	c.addPeers(objects)
	c.addServices(objects)
	others := distinct(objects.Others)
	c.addSets(others)
	return c, c.addPolicies(others)
}

// Recompile is the cluster after applying more objects.
func (c *Cluster) Recompile(more *kube.Objects) (*Cluster, error) {
	return Compile(c.Objects.With(more), c.options)
}

// Replace is the cluster with other objects in place of all of its own. Objects that are only
// policies replace only the policies.
func (c *Cluster) Replace(objects *kube.Objects) (*Cluster, error) {
	if len(objects.Pods) == 0 {
		rest := *c.Objects
		rest.Others = slices.DeleteFunc(slices.Clone(rest.Others), func(o kube.Object) bool { return strings.HasSuffix(o.Kind, "NetworkPolicy") })
		objects = rest.With(objects)
	}
	opts := c.options
	opts.Version = cmp.Or(opts.Version, detectVersion(objects), c.Version)
	return Compile(objects, opts)
}

// SplitID reads "namespace/name".
func SplitID(id string) (namespace, name string) {
	namespace, name, _ = strings.Cut(id, "/")
	return namespace, name
}

// HasNamespace reports whether the Namespace object was given, without which its labels are not known.
func (c *Cluster) HasNamespace(name string) bool { return c.inherited[name] != nil }

// Policies are all that are enforced, in order.
func (c *Cluster) Policies() []*Policy {
	var all []*Policy
	for _, tier := range c.Tiers {
		all = append(all, tier.Policies...)
	}
	return all
}

// MainFamily is IPv4, unless the pods have only IPv6.
func (c *Cluster) MainFamily() Family {
	if len(c.PodRange[IPv4]) == 0 {
		return IPv6
	}
	return IPv4
}

func detectVersion(objects *kube.Objects) Version {
	for _, o := range objects.Others {
		if v, err := ParseVersion(o.Body.Get("spec", "calicoVersion").Text()); o.Kind == "ClusterInformation" && err == nil {
			return v
		}
	}
	for _, pod := range objects.Pods {
		for _, image := range pod.Images {
			if _, tag, found := strings.Cut(image, "calico/node:"); found {
				if v, err := ParseVersion(tag); err == nil {
					return v
				}
			}
		}
	}
	return 0
}

// distinct counts once what a cluster shows under both of Calico's groups, preferring the public form.
func distinct(objects []kube.Object) []kube.Object {
	identity := func(o kube.Object) string {
		if o.IsCalico() {
			return o.Kind + " " + o.Namespace + "/" + strings.TrimPrefix(o.Name, DefaultTier+".")
		}
		return o.Group + " " + o.Kind + " " + o.ID()
	}
	public := map[string]bool{}
	for _, o := range objects {
		public[identity(o)] = public[identity(o)] || o.Group == kube.Calico
	}
	kept := make([]kube.Object, 0, len(objects))
	for _, o := range objects {
		if o.Group == kube.CalicoStorage {
			var stored struct {
				Name   string
				Labels kube.Labels
			}
			if json.Unmarshal([]byte(o.Body.Get("metadata", "annotations", "projectcalico.org/metadata").Text()), &stored) == nil {
				o.Name, o.Labels = cmp.Or(stored.Name, o.Name), maps.Clone(o.Labels)
				maps.Copy(o.Labels, stored.Labels)
			}
			// One that a person wrote is a change to the object, and not the cluster's second view of it.
			if public[identity(o)] && o.Body.Get("metadata", "uid").IsSet() {
				continue
			}
		}
		kept = append(kept, o)
	}
	return latest(kept, identity)
}

func (c *Cluster) addSets(objects []kube.Object) {
	for _, o := range objects {
		field := "nets"
		if o.Kind == "HostEndpoint" {
			field = "expectedIPs"
		} else if o.Kind != "NetworkSet" && o.Kind != "GlobalNetworkSet" {
			continue
		}
		var prefixes []netip.Prefix
		for _, text := range o.Body.Get("spec", field).Texts() {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				prefixes = append(prefixes, prefix)
			} else if ip, err := netip.ParseAddr(text); err == nil {
				prefixes = append(prefixes, single(ip))
			}
		}
		set := NetworkSet{Object: o, Selectable: o.Labels, Nets: NewNets(prefixes...)}
		if o.Namespace != "" {
			set.Selectable = c.namespacedLabels(o.Labels, o.Namespace)
		}
		if o.IsCalico() && set.Nets != nil {
			c.Sets = append(c.Sets, set)
		}
	}
}

// The built-in tiers. Their names changed in 3.32.
const (
	adminTier          = "kube-admin"
	baselineTier       = "kube-baseline"
	oldAdminTier       = "adminnetworkpolicy"
	oldBaselineTier    = "baselineadminnetworkpolicy"
	adminTierOrder     = 1e3
	defaultTierOrder   = 1e6
	baselineTierOrder  = 1e7
	kubernetesOrder    = 1000
	assumedTier        = "(not modelled)"
	undefinedTierDoubt = "its tier is not in the input, so where it runs is not known"
)

func tiersOf(objects []kube.Object) map[string]*Tier {
	tiers := map[string]*Tier{}
	for _, o := range objects {
		if spec := o.Body.Get("spec"); o.IsCalico() && o.Kind == "Tier" {
			order, err := strconv.ParseFloat(spec.Get("order").Text(), 64)
			if err != nil || math.IsNaN(order) {
				order = math.Inf(1)
			}
			tiers[o.Name] = &Tier{Name: o.Name, Order: order, Passes: spec.Get("defaultAction").Text() == "Pass", At: o.At}
		}
	}
	for _, t := range []Tier{
		{Name: assumedTier, Order: math.Inf(-1), Passes: true},
		{Name: adminTier, Order: adminTierOrder, Passes: true}, {Name: oldAdminTier, Order: adminTierOrder, Passes: true},
		{Name: DefaultTier, Order: defaultTierOrder},
		{Name: baselineTier, Order: baselineTierOrder, Passes: true}, {Name: oldBaselineTier, Order: baselineTierOrder, Passes: true},
	} {
		if tiers[t.Name] == nil {
			tiers[t.Name] = &t
		}
	}
	return tiers
}

func (c *Cluster) sortTiers(tiers map[string]*Tier) {
	for _, t := range tiers {
		slices.SortStableFunc(t.Policies, func(a, b *Policy) int {
			if a.Order != b.Order {
				return cmp.Compare(a.Order, b.Order)
			}
			return strings.Compare(a.TieKey(c.Version), b.TieKey(c.Version))
		})
		if len(t.Policies) > 0 {
			c.Tiers = append(c.Tiers, t)
		}
	}
	slices.SortFunc(c.Tiers, func(a, b *Tier) int {
		return cmp.Or(cmp.Compare(truth(a.Undefined), truth(b.Undefined)), cmp.Compare(a.Order, b.Order), strings.Compare(a.Name, b.Name))
	})
}

// TieKey orders policies that have the same order. It differs between releases.
func (p *Policy) TieKey(v Version) string {
	if !v.before(withCNP) {
		kind := p.Kind
		if !p.IsCalico() {
			kind = "Kubernetes" + kind
		}
		return p.Name + "/" + p.Namespace + "/" + kind
	}
	name := p.Tier.Name + "." + strings.TrimPrefix(p.Name, p.Tier.Name+".")
	if p.IsKubernetes() {
		name = "knp.default." + p.Name
	}
	return strings.TrimPrefix(p.Namespace+"/"+name, "/")
}
