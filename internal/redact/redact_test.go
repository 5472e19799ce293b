package redact

import (
	"slices"
	"strings"
	"testing"
)

// In these lines each secret stands between « and ».
var marked = []string{
	`    stats auth admin:«s3cret»`,
	"\tstats\tauth  admin:«a:b#c»  # ops\r\n",
	`stats auth "admin:«two words»"`,
	`stats auth admin:'«two words»'`,
	`stats auth admin:«two\ words»`,
	`stats auth admin:«$ecret»`,
	`stats auth admin:«it's»`,
	`stats auth "admin:«${PASS-fallback}»"`,
	`#stats auth admin:«old»`,
	"-stats auth admin:«old»\n+stats auth admin:«new»\n",
	`[ALERT] (7) : parsing [h.cfg:3] : 'stats auth admin:«pw»' is not allowed in 'global'`,
	`{"cfg":"listen s\n  stats auth admin:«pw»\n  stats uri /\n"}`,
	`user admin insecure-password «changeme» groups ops`,
	`user admin groups ops password «$6$salt$hashhashhash»`,
	`haproxy.cfg:12  user admin insecure-password «letmein»`,
	`insecure-password «letmein»`,
	`password «hunter2»`,
	`option httpchk GET /readyz HTTP/1.1\r\nAuthorization:\ Bearer\ «abc»\r\nHost:\ k8s`,
	`option httpchk GET / HTTP/1.1\r\nCookie:\ «a=b;\ c=d»\r\nX-Auth-Token:\ «abc»`,
	`option httpchk GET / "HTTP/1.1\r\nAuthorization: Basic «YTpi»\r\nHost: k8s"`,
	`http-check send meth GET hdr Authorization "Bearer «abc»" hdr Host k8s`,
	`http-check send hdr x-api-key «abc» uri /`,
	`http-request set-header Authorization Basic\ «YTpi» if internal`,
	`http-request add-header X-Vault-Token «s.abc»`,
	`acl ok req.hdr(x-api-key) -m str «abc»`,
	`tcp-check send AUTH\ «abc»\r\n`,
	`tcp-check send "AUTH «user abc»\r\n"`,
	`setenv STATS_PASSWORD "«a b»"`,
	`presetenv API_KEY «abc»`,
	`cluster-secret «abc»`,
	`dynamic-cookie-key "«a b»"`,
	`    auth_pass «1111»`,
	`Get "https://admin:«p@ss»@lb:6443/stats?x=1&token=«abc»&y=2": EOF`,
	`kubectl --token «abc» --password=«def» get pods`,
	"kubectl\x00--token\x00«abc»\x00get\x00",
	`["kubectl", "--token", "«abc»"]`,
	`curl -u admin:«abc» -H 'Authorization: Bearer «def»' http://lb/`,
	`> Cookie: «a=b;» «c=d»`,
	`STATS_PASS=«abc» haproxy -f x`,
	`got «eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln-_x».`,
	`joining with abcdef.«0123456789abcdef» failed`,
	"  user:\n    token: «abc»\n    client-key-data: «LS0tLS1CRUdJTg==»\n    client-key: /etc/k.pem\n",
	`{"token": "«abc»", "name": "x"}`,
	"+-----BEGIN EC PRIVATE KEY-----\n+«+HcCAQEEIB»\n+«AwEH==»\n+-----END EC PRIVATE KEY-----\n+global\n",
	`"-----BEGIN PRIVATE KEY-----«\nMIIE\n»-----END PRIVATE KEY-----"`,
	`stats auht admin:«1234»`,
	`stat auth admin:«abc»`,
	`STATS AUTH admin:«abc»`,
	`stats-auth admin:«abc»`,
	`sttas auth admin:«abc»`,
	`stats admin:«abc»`,
	`stats login admin:«abc»`,
	`auth admin:«abc»`,
	`stats auth admin «abc»`,
	`stats auth admin : «abc»`,
	`stats auth admin: «abc»`,
	`stats auth admin;«abc»`,
	`stats auth admin:«abc» «def» «ghi» # ops`,
	`h.cfg:9  stats auth admin:«abc» «def»`,
	`# old stats login admin:«abc»`,
	`# credentials for the page: ops:«abc»`,
	`# was root:«abc» until May`,
	`server c 192.0.2.1:6443 # ipmi password «calvin»`,
	`# The password is «Xy7» since May`,
	`# password for ops: «abc»`,
	`# pw=«abc»`,
	`# token: «abc»`,
	`http-request deny unless { urlp(key) «abc» } || { url_param(token),lower -m str «x» «y» } || TRUE`,
	`acl ok req.cook(auth) «abc» # ops`,

	`listen stats 0.0.0.0:9000`,
	`listen stats lb1:9000`,
	`stats socket ipv4@127.0.0.1:9999 level admin`,
	`stats socket localhost:9999 user haproxy`,
	`stats realm Ops:Balancer`,
	`stats admin if LOCALHOST`,
	`status reason:timeout`,
	`server cp1 cp1.example.com:6443 check # login node cp1:22`,
	`# stats at http://lb1:9000/stats and lb2:9000/stats`,
	`# the password is kept in /etc/haproxy/users, see the password file`,
	`# run as user haproxy, and pass TLS through`,
	`# kubectl get secret api-tls-1`,
	`use_backend b if { urlp(page) 2 } { urlp(key) -m found }`,
	`stick on urlp(key) table keys`,
	`the stats password is readable by everyone`,
	`a bearer token is not lost`,
	`user admin has a password in plain text`,
	`the user admin password is weak`,
	`Replace insecure-password with password and a hash, or pass --token to kubectl.`,
	`stats auth keeps the password in plain text`,
	`Authorization: the server refused the check's request`,
	`token: could not be read`,
	`stats auth "admin:${PASS}"`,
	`stats auth "$USER:$pass"`,
	`stats auth {{ user }}:{{ stats_password }}`,
	`http-request set-header Authorization "Bearer %[env(TOKEN)]"`,
	`http-request deny unless { req.hdr(authorization) -m found }`,
	`http-check send hdr Host kubernetes`,
	`setenv TOKEN_FILE /run/token`,
	`cookie SRV insert indirect`,
	`user haproxy`,
	`kube-apiserver --anonymous-auth=false --token-auth-file=/etc/t.csv --tls-private-key-file=/k`,
	`journalctl -u haproxy; docker run -u haproxy:haproxy x`,
	`automountServiceAccountToken: false`,
	`secretName: tls`,
	`ssh://root@lb1:22 and master.kubernetesmaster`,
	`Server api/cp1 is DOWN, reason: Layer7 wrong status, code: 401, info: "Unauthorized"`,
	"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n",
}

func unmark(line string) (plain, masked string) {
	for {
		before, rest, ok := strings.Cut(line, "«")
		if !ok {
			return plain + line, masked + line
		}
		var value string
		value, line, _ = strings.Cut(rest, "»")
		plain, masked = plain+before+value, masked+before+Mask
	}
}

func TestLine(t *testing.T) {
	for _, line := range marked {
		plain, want := unmark(line)
		if got := Line(plain); got != want {
			t.Errorf("Line(%q)\n got %q\nwant %q", plain, got, want)
		}
	}
}

func TestQuotesStayBalanced(t *testing.T) {
	if got, want := Line(`stats auth admin:a"b c" # x`), `stats auth admin:<redacted>"" # x`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestConfigSecrets(t *testing.T) {
	got := ConfigSecrets("stats auth \"a:x y\"\nstats auth b:x\\ y\nstats auth \"c:${P}\"\nuser u insecure-password 'p\\w'\n")
	if want := []string{"x y", `p\w`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRedactor(t *testing.T) {
	r := New("hunter2", "hunter2-long", "haproxy", "a1", "", "two w0rds")
	got := r.Text("haproxy a1 hunter2-long xhunter2 stats auth u:two w0rds")
	if want := "haproxy a1 <redacted> x<redacted> stats auth u:<redacted>"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := (*Redactor)(nil).Text("stats auth u:p"); got != "stats auth u:"+Mask {
		t.Errorf("nil Redactor gave %q", got)
	}
}

func TestSecretName(t *testing.T) {
	for _, name := range strings.Fields("STATS_PASSWORD PGPASSWORD DB_PASS MYSQL_PWD API_KEY apiToken STATS_AUTH TOKEN_2 AWS_SECRET_ACCESS_KEY") {
		if !SecretName(name) {
			t.Errorf("%s is not taken for a secret", name)
		}
	}
	for _, name := range strings.Fields("PWD PATH TOKEN_FILE SSH_AUTH_SOCK PASSTHROUGH KEYBOARD HAPROXY_CFGFILES STATS_USER _") {
		if SecretName(name) {
			t.Errorf("%s is taken for a secret", name)
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, line := range marked {
		plain, _ := unmark(line)
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once := Line(text)
		if twice := Line(once); twice != once {
			t.Errorf("not idempotent: %q, then %q", once, twice)
		}
		if strings.Count(once, "\n") != strings.Count(text, "\n") {
			t.Errorf("lines changed: %q", once)
		}
		if len(ConfigSecrets(text)) == 0 && once != text {
			t.Errorf("changed without a secret: %q", once)
		}
	})
}

func BenchmarkLine(b *testing.B) {
	for name, unit := range map[string]string{
		"log":     "Dec 25 09:00:01 lb haproxy[7]: 127.0.0.1:5 [25/Dec/2026:09:00:01.1] api api/cp1 1/0/5 2 -- 1/1/0/0/0 0/0\n",
		"quotes":  `password x" user y"z" `,
		"headers": `cookie:`,
		"remarks": `#pw:/admin:`,
		"nested":  `Bearer(`,
	} {
		text := strings.Repeat(unit, 1<<18/len(unit))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				Line(text)
			}
		})
	}
}
