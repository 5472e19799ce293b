package spec

import (
	"testing"

	"fairway/internal/probe"
)

// This package explains by line what package probe decides, and may not import it.
func TestACheckIsRefusedExactlyIfItCannotBeSent(t *testing.T) {
	t.Parallel()
	const http, tcp = "option httpchk\n", "option tcp-check\n"
	rules := []string{
		"", http, tcp, "option ssl-hello-chk", "option smtpchk", "option mysql-check", "option redis-check", "option ldap-check",
		"option pgsql-check user a", "option external-check", "option httpchk GET /readyz HTTP/1.1",
		http + "http-check expect status 200", http + "http-check expect rstatus ^2", http + "http-check expect ! string no",
		http + "http-check expect rstring (", http + "http-check expect hdr name a", http + "http-check expect min-recv 1 status 200",
		http + "http-check expect ok-status L7OKC status 200", http + "http-check expect error-status L7RSP status 200",
		http + "http-check expect tout-status L7TOUT status 200", http + "http-check expect status-code int(1) status 200",
		http + "http-check send meth GET uri /readyz", http + "http-check send uri-lf /%[src]", http + "http-check set-var(check.a) int(1)",
		http + "http-check send uri /a\nhttp-check expect status 200\nhttp-check send uri /b",
		http + "http-check connect ssl port 1 alpn h2", http + "http-check connect\nhttp-check connect", http + "http-check connect via-socks4",
		http + "http-check connect port var(check.a)", http + "http-check connect proto h2", http + "http-check connect proto h1",
		tcp + "tcp-check connect", tcp + "tcp-check connect ssl port 1", tcp + "tcp-check connect\ntcp-check connect port 2",
		tcp + "tcp-check send PING", tcp + "tcp-check expect string OK",
	}
	servers := []string{
		":1", "", " port 1", ":1 addr 127.0.0.2", ":1 addr 0.0.0.0", ":1 source 127.0.0.2", ":1 check-via-socks4", ":1 check-send-proxy",
		":1 check-proto h1", ":1 check-proto h2", ":1 proto h2", ":1 check-ssl", ":1 check-ssl check-alpn h2", ":1 check-ssl crl-file /a",
		":1 check-ssl ssl-max-ver TLSv1.2", ":1 check-ssl force-sslv3", ":1 check-ssl force-tlsv10", ":1 check-ssl force-tlsv11",
		":1 check-ssl force-tlsv12", ":1 check-ssl ssl-min-ver TLSv1.2",
	}
	agree := func(rule, server string) {
		cfg := load("listen api\nbind :1\n" + rule + "\nserver a 127.0.0.1" + server + " check verify none\n")
		refusals := Compile(cfg, Options{}).Refusals
		if _, err := probe.NewCheckers().For(cfg.Proxies[0].Servers[0]); (err != nil) != (len(refusals) > 0) {
			t.Errorf("%q with %q: probe says %v, and the refusals are %v", rule, server, err, messages(refusals))
		}
	}
	for _, rule := range rules {
		agree(rule, ":1")
	}
	for _, server := range servers {
		agree(http, server)
	}
}
