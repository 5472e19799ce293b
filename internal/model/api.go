package model

import (
	"fmt"
	"slices"
	"strings"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/logs"
)

// The comments by which a configuration overrules the guess.
const (
	markAPI    = "fairway:api"
	markNotAPI = "fairway:not-api"
)

const apiPort = 6443

var (
	// tlsPorts are where API servers listen when they are not on 6443.
	tlsPorts = []int{443, 6444, 7443, 8443, 9443, 16443}
	apiWords = []string{"apiserver", "kubeapi", "k8sapi", "k3sapi", "rke2api", "kubernetesapi", "openshiftapi", "ocpapi", "controlplane"}
	// clusterWords suggest an API server only on a port that nothing else of a cluster uses.
	clusterWords = []string{"kube", "k8s", "k3s", "rke2"}
	otherWords   = []string{"ingress", "dashboard", "etcd", "konnectivity", "machineconfig", "router", "worker", "console", "registry", "rancher", "supervisor", "metrics"}
)

// tellAPI says how a backend is known to hold Kubernetes API servers, or returns "".
func (s *Site) tellAPI(b *Backend) string {
	if header := b.Section.Header; header != nil {
		switch comment := header.Comment.Text(); {
		case strings.Contains(comment, markNotAPI):
			return ""
		case strings.Contains(comment, markAPI):
			return "a comment says so"
		}
	}
	if len(b.Servers) == 0 && b.Stats.Enabled.IsSet() {
		return ""
	}
	onPort := func(ports ...int) bool {
		return slices.ContainsFunc(b.Servers, func(s *Server) bool { return slices.Contains(ports, s.Address.Port) })
	}
	name := squeeze(b.Name)
	has := func(words []string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(name, w) })
	}
	switch path := b.Health.Request.Path(); {
	case onPort(apiPort):
		return fmt.Sprintf("its servers listen on port %d", apiPort)
	case has(otherWords) || onPort(80, 8080, 2379, 8132, 9345, 22623, 50000):
		return ""
	case slices.ContainsFunc(b.Frontends, func(f *Frontend) bool { return f.Default == b && f.listensOn(apiPort) }):
		return fmt.Sprintf("its frontend listens on port %d", apiPort)
	case (path == "/readyz" || path == "/livez") && b.Mode.Value == "tcp" && (has(apiWords) || has(clusterWords) || b.checksOverTLS() && onPort(tlsPorts...)):
		return "its check asks for " + path
	case !b.Seen() && onPort(0) && (has(apiWords) || has(clusterWords)):
		return "of its name"
	case has(apiWords) && (onPort(tlsPorts...) || onPort(0)) && (b.Mode.Value == "tcp" || has(clusterWords)):
		return "of its name and port"
	case has(clusterWords) && onPort(tlsPorts[1:]...) && b.Mode.Value == "tcp":
		return "of its name and port"
	case s.kubeClientsUse(b):
		return "Kubernetes clients connect to it"
	}
	return ""
}

func squeeze(name string) string {
	return strings.NewReplacer("-", "", "_", "", ".", "").Replace(strings.ToLower(name))
}

func (f *Frontend) listensOn(port int) bool {
	return slices.ContainsFunc(f.Binds, func(b config.Bind) bool { return b.Address.Port == port })
}

func (b *Backend) checksOverTLS() bool {
	return slices.ContainsFunc(b.Servers, func(s *Server) bool { return s.Plan().TLS })
}

// kubeClientsUse reports whether a kubectl command went to the only backend of a listener.
func (s *Site) kubeClientsUse(b *Backend) bool {
	return slices.ContainsFunc(b.Frontends, func(f *Frontend) bool {
		return len(f.Backends) == 1 && slices.ContainsFunc(s.Log.Events, func(e logs.Event) bool {
			_, port := splitAddress(e.Address)
			return e.Kind == logs.ClientError && strings.Contains(e.Command, "kubectl") && port > 0 && f.listensOn(port)
		})
	})
}
