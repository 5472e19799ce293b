package probe

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fairway/internal/lab"
)

const token = "the-test-token"

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func kubeconfig(t *testing.T, cluster, user string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "config"), fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {%s}}]
users: [{name: u, user: {%s}}]
`, cluster, user))
}

func TestCredentialsGoOnlyToVerifiedAPIServers(t *testing.T) {
	t.Parallel()
	pki := lab.NewPKI(t)
	user := fmt.Sprintf("token: %s, client-certificate: %s, client-key: %s", token, pki.Admin.CertFile, pki.Admin.KeyFile)
	authority := "certificate-authority: " + pki.CA.CertFile
	for _, c := range []struct {
		name, trust string
		peer        *lab.Certificate
		sent        bool
	}{
		{"the endpoint's name", authority, pki.Serving(t, lab.CertSpec{Names: []string{"localhost"}}), true},
		{"the service's name", authority, pki.Serving(t, lab.CertSpec{Names: []string{"kubernetes"}}), true},
		{"a kubelet's certificate", authority, pki.Serving(t, lab.CertSpec{Names: []string{"127.0.0.1"}}), false},
		{"another authority", authority, lab.NewPKI(t).Serving(t, lab.CertSpec{}), false},
		{"expired", authority, pki.Serving(t, lab.CertSpec{NotAfter: time.Now().Add(-time.Hour)}), false},
		{"verification is off", "insecure-skip-tls-verify: true", pki.Serving(t, lab.CertSpec{}), false},
		{"no authority is named", "", pki.Serving(t, lab.CertSpec{}), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			var requests, tokens, certificates, byChecks atomic.Int32
			address := serve(t, func(conn net.Conn) {
				secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{c.peer.TLS}, ClientAuth: tls.RequestClientCert})
				request, err := http.ReadRequest(bufio.NewReader(secure))
				certificate := int32(len(secure.ConnectionState().PeerCertificates))
				certificates.Add(certificate)
				if err != nil {
					return
				}
				requests.Add(1)
				authorization := request.Header.Get("Authorization")
				tokens.Add(int32(strings.Count(authorization, token)))
				if request.URL.Path == "/check" {
					byChecks.Add(certificate + int32(len(authorization)))
				}
				fmt.Fprintf(secure, "HTTP/1.1 %s\r\n\r\n", authorization)
			})
			_, port, _ := net.SplitHostPort(address)
			credentials := load(t, kubeconfig(t, fmt.Sprintf(`server: "https://localhost:%s", %s`, port, c.trust), user))
			text := passthrough(address, address+" check"+overTLS) + "option httpchk GET /check\n"
			probes := Run(t.Context(), targetsOf(text, true), Options{Samples: 1, Credentials: credentials})

			if requests.Load() == 0 || (tokens.Load() > 0) != c.sent || (certificates.Load() > 0) != c.sent || byChecks.Load() > 0 {
				t.Errorf("%d requests had %d tokens and %d certificates; the check had %d", requests.Load(), tokens.Load(), certificates.Load(), byChecks.Load())
			}
			stored, err := json.Marshal(probes)
			if err != nil {
				t.Fatal(err)
			}
			if printed := fmt.Sprintf("%s %+v %#v", stored, credentials, *credentials); strings.Contains(printed, token) {
				t.Errorf("the token is in %s", printed)
			}
		})
	}
}

func TestUnusableKubeconfigsAreExplained(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for path, want := range map[string]string{
		filepath.Join(dir, "absent"):                                            "no such file",
		writeFile(t, filepath.Join(dir, "empty"), ""):                           "selects no cluster",
		writeFile(t, filepath.Join(dir, "broken"), "users:\n\t- token: "+token): "invalid YAML at line 2",
		kubeconfig(t, `server: "http://127.0.0.1:1"`, "token: "+token):          "not an https URL",
	} {
		if _, err := LoadCredentials(path, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	plugin := "exec: {command: /bin/false, apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never}"
	probes := Run(t.Context(), Targets{}, Options{Credentials: load(t, kubeconfig(t, `server: "https://127.0.0.1:1"`, plugin))})
	if len(probes.Skipped) != 1 || !strings.Contains(probes.Skipped[0], "plugin") {
		t.Errorf("skipped %q", probes.Skipped)
	}
}

func TestLinksAreFollowedWithinTheRoot(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "data/ca.crt"), "inside")
	for name, target := range map[string]string{"absolute": "/data/ca.crt", "climbing": "../../../data/ca.crt", "loop": "loop"} {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
		data, err := readUnder(root, "/"+name)
		if (err != nil) != (name == "loop") || err == nil && string(data) != "inside" {
			t.Errorf("%s: got %q, %v", name, data, err)
		}
	}
}

func FuzzReadResponse(f *testing.F) {
	f.Add("HTTP/1.1 500 Oops\r\nTransfer-Encoding: chunked\r\n\r\nf\r\n[-]etcd failed\n\r\n0\r\n\r\n")
	f.Fuzz(func(t *testing.T, answer string) {
		code, body, err := readResponse(strings.NewReader(answer), http.MethodGet)
		if err == nil && (body == nil || code < 0 || code > 999 || !strings.HasPrefix(answer, "HTTP/")) {
			t.Errorf("read status %d from %q", code, answer)
		}
	})
}
