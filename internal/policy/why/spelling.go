package why

import (
	"strings"

	"fairway/internal/policy"
)

// usualSpelling rewrites a name as kubectl or a log has it, such as deploy/web or db.shop.svc.cluster.local.
// A name that already means something is left as it is.
func usualSpelling(c *policy.Cluster, name, namespace string) string {
	if len(named(c, qualified(name, namespace))) > 0 {
		return name
	}
	if word, rest, slashed := strings.Cut(name, "/"); slashed {
		kind := kubectlKind(word)
		if id := qualified(rest, namespace) + "[" + kind + "]"; kind != "" && len(c.InNamespace(word)) == 0 && len(named(c, id)) > 0 {
			return id
		}
		return name
	}
	host := strings.TrimSuffix(name, ".") + "."
	if end := strings.LastIndex(host, ".svc."); end >= 0 {
		host = host[:end]
	}
	switch labels := strings.Split(strings.TrimSuffix(host, "."), "."); {
	case len(labels) == 2 && (c.Service(labels[1]+"/"+labels[0]) != nil || strings.Contains(name, ".svc")):
		return "svc/" + labels[1] + "/" + labels[0]
	case len(labels) == 3 && c.Service(labels[2]+"/"+labels[1]) != nil:
		// One pod behind a headless Service.
		return labels[2] + "/" + labels[0]
	}
	return name
}

func kubectlKind(word string) string {
	word, _, _ = strings.Cut(word, ".")
	for kind, short := range map[string]string{"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "Job": "job", "CronJob": "cj"} {
		if word == short || strings.EqualFold(strings.TrimSuffix(word, "s"), kind) {
			return kind
		}
	}
	return ""
}
