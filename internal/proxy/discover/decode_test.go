package discover

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func slice(ports string, endpoints ...string) string {
	return `{"ports": [` + ports + `], "endpoints": [` + strings.Join(endpoints, ",") + `]}`
}

const httpsPort = `{"name": "https", "port": 6443}`

func at(address string) string { return `{"addresses": ["` + address + `"]}` }

func slicesAndTheirServers() map[string]string {
	many := make([]string, maxServers+1)
	for i := range many {
		many[i] = at(fmt.Sprintf("2001:db8::%x", i+1))
	}
	return map[string]string{
		slice(httpsPort, at("192.0.2.2"), at("192.0.2.1"), at("192.0.2.2")):                                 "[192.0.2.1:6443 192.0.2.2:6443]",
		slice(httpsPort, at("192.0.2.1"), `{"addresses": ["192.0.2.2"], "conditions": {"ready": false}}`):   "[192.0.2.1:6443]",
		slice(httpsPort, `{"addresses": ["192.0.2.1", "192.0.2.2"]}`, `{"addresses": []}`):                  "[192.0.2.1:6443]",
		slice(httpsPort, at("2001:db8::1"), at("192.0.2.1")):                                                "[[2001:db8::1]:6443]",
		slice(`{"name": "metrics", "port": 1},`+httpsPort, at("192.0.2.1")):                                 "[192.0.2.1:6443]",
		slice(`{"port": 443}`, at("192.0.2.1")):                                                             "[192.0.2.1:443]",
		slice(httpsPort, at("0.0.0.0"), at("224.0.0.1"), at("fe80::1"), at("cp1.example"), at("192.0.2.1")): "[192.0.2.1:6443]",
		slice(httpsPort):                            errEmpty.Error(),
		slice("", at("192.0.2.1")):                  errEmpty.Error(),
		slice(`{"name": "https"}`, at("192.0.2.1")): errEmpty.Error(),
		slice(`{"port": 70000}`, at("192.0.2.1")):   errGarbled.Error(),
		slice(httpsPort, many...):                   "it lists more than 256 API servers",
		"<html>":                                    errGarbled.Error(),
	}
}

func TestDecodeSlice(t *testing.T) {
	for body, want := range slicesAndTheirServers() {
		servers, err := decodeSlice([]byte(body))
		got := fmt.Sprint(servers)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%.200s: got %s, want %s", body, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for body := range slicesAndTheirServers() {
		f.Add([]byte(body))
	}
	f.Add([]byte(readFile(f, "testdata/cache-v1.json")))
	f.Add([]byte(`{"subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [` + httpsPort + `]}]}`))
	fromCache := func(data []byte) ([]netip.AddrPort, error) { return decodeCache(data, []string{sampleCluster}) }
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, source := range append(sources(), source{decode: fromCache}) {
			servers, err := source.decode(body)
			if err != nil {
				continue
			}
			again, err := fromCache([]byte(encodeCache([]string{sampleCluster}, servers)))
			if len(servers) == 0 || err != nil || !slices.Equal(again, servers) {
				t.Fatalf("%v comes back from the cache as %v (%v)", servers, again, err)
			}
		}
	})
}
