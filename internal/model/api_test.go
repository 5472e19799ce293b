package model_test

import (
	"strings"
	"testing"
)

func TestAPIBackendsAreTold(t *testing.T) {
	const readyz = "option httpchk GET /readyz;"
	for _, tc := range []struct{ config, want string }{
		{"backend masters;server a 192.0.2.1:6443", "its servers listen on port 6443"},
		{"listen lb;bind :6443;server a 192.0.2.1:443", "its frontend listens on port 6443"},
		{"backend masters;" + readyz + "server a 192.0.2.1:443 check check-ssl verify none", "its check asks for /readyz"},
		{"backend kube-apiserver;server a 192.0.2.1:443", "of its name and port"},
		{"backend k8s;server a 192.0.2.1:16443", "of its name and port"},
		{"backend odd # fairway:api;server a 192.0.2.1:1234", "a comment says so"},

		{"backend vpn # fairway:not-api;server a 192.0.2.1:6443", ""},
		{"backend k8s-ingress;" + readyz + "server a 192.0.2.1:8443 check check-ssl verify none", ""},
		{"backend k8s-https;server a 192.0.2.1:443", ""},
		{"backend k8s-nodes;server a 192.0.2.1:30443", ""},
		{"backend kube-store;" + readyz + "server a 192.0.2.1:2379 check check-ssl verify none", ""},
		{"backend rke2-join;server a 192.0.2.1:9345", ""},
		{"backend shop;mode http;" + readyz + "server a 192.0.2.1:443 check ssl verify none", ""},
		{"backend shop;" + readyz + "server a 192.0.2.1:3000 check check-ssl verify none", ""},
		{"backend api-server;mode http;server a 192.0.2.1:8443", ""},
		{"listen stats;bind :6443;mode http;stats enable", ""},
	} {
		text := "defaults\n  mode tcp\n" + strings.ReplaceAll(tc.config, ";", "\n  ") + "\n"
		if got := readItems(textItem("haproxy.cfg", text)).Sites[0].Backends[0].API; got != tc.want {
			t.Errorf("%s: told by %q, want %q", tc.config, got, tc.want)
		}
	}
}

func TestAPIBackendsAreToldFromLogs(t *testing.T) {
	for name, want := range map[string]bool{"kube-apiserver": true, "k8s_masters": true, "k8s-ingress": false, "api": false} {
		site := readItems(textItem("log", strings.Replace(cp1DownLine, "api/", name+"/", 1))).Sites[0]
		if got := len(site.APIBackends()) > 0; got != want {
			t.Errorf("%s: API is %t, want %t", name, got, want)
		}
	}
}

func TestKubectlShowsAnAPIBackend(t *testing.T) {
	site := readItems(
		textItem("haproxy.cfg", "defaults\n  mode tcp\nlisten lb\n  bind :7000\n  server a 192.0.2.1:7001\n"),
		textItem("client.log", "$ kubectl get nodes\nThe connection to the server 192.0.2.10:7000 was refused - did you specify the right host or port?\n"),
	).Sites[0]
	if got := site.Backends[0].API; got != "Kubernetes clients connect to it" {
		t.Errorf("told by %q", got)
	}
}
