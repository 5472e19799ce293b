package collect

import (
	"io"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

const planted = "Zq7planted"

// manifestsWithSecrets each keep a value "kept" after the secret.
func manifestsWithSecrets() map[string]string {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n"
	const secret = "apiVersion: v1\nkind: Secret\n"
	return map[string]string{
		"env":               pod + "  - name: a\n    env:\n    - name: A\n      value: " + planted + "\n    image: kept\n",
		"env first":         pod + "  - env:\n    - {name: A, value: " + planted + "}\n\n# a remark\n    - name: B\n      value: |\n        " + planted + "\n    image: kept\n",
		"env in flow style": pod + `  - {env: [{name: A, value: "]` + planted + `"}, {name: B, value: 'it''s ` + planted + `'}], image: kept}` + "\n",
		"env with anchor":   pod + "  - env: &shared\n    - {name: A, value: " + planted + "}\n  - env: *shared\n    image: kept\n",
		"env, CRLF":         strings.ReplaceAll(pod+"  - env:\n    - name: A\n      value: "+planted+"\n    image: kept\n", "\n", "\r\n"),
		"JSON":              `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"env":[{"name":"A","value":"\"]` + planted + `"}],"image":"kept"}]}}`,
		"a probe's header":  pod + "  - livenessProbe: {httpGet: {httpHeaders: [{name: X-Key, value: " + planted + "}]}}\n    image: kept\n",
		"Secret":            secret + "data:\n  a: " + planted + "\nstringData: {b: " + planted + "}\ntype: kept\n",
		"Secret in a List":  "apiVersion: v1\nitems:\n- data:\n    a: " + planted + "\n  kind: Secret\n  type: kept\nkind: List\n",
		"ConfigMap":         "apiVersion: v1\nkind: ConfigMap\ndata:\n  app.ini: |\n    x = " + planted + "\nmetadata: {name: kept}\n",
		"last applied":      secret + "metadata:\n  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: |\n      {\"x\":\"" + planted + "\"}\n  name: kept\n",
		"last applied JSON": `{"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{\"data\":{\"a\":\"` + planted + `\"}}"},"name":"kept"}}`,
		"args":              pod + "  - args:\n    # a remark\n    - --dsn=" + planted + "\n    - |\n      run " + planted + " # it's so\n    image: kept\n",
		"args in JSON":      `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"args":["-p","` + planted + `"],"image":"kept"}]}}`,
		"args with anchor":  pod + "  - args: &shared [" + planted + "]\n  - args: *shared\n    image: kept\n",
		"command":           pod + "  - command: [sh, -c, 'run " + planted + "']\n    image: kept\n",
		"annotation":        secret + "metadata:\n  annotations:\n    hook: " + planted + "\n    projectcalico.org/metadata: '{\"annotations\":{\"a\":\"" + planted + "\"}}'\n  name: kept\n",
		"the label env":     "apiVersion: v1\nkind: Secret\ndata: {a: " + planted + "}\nmetadata:\n  labels:\n    env: kept\n",
	}
}

func TestScrubLeavesOutSecretsAndKeepsLines(t *testing.T) {
	for name, text := range manifestsWithSecrets() {
		content, err := io.ReadAll(scrubbed("a.yaml", strings.NewReader(text)))
		got := string(content)
		if err == nil {
			err = yaml.Unmarshal(content, &yaml.Node{})
		}
		lineOfKept := func(text string) int { return strings.Count(text[:max(strings.Index(text, "kept"), 0)], "\n") }
		if err != nil || strings.Contains(got, planted) || !strings.Contains(got, "kept") || lineOfKept(got) != lineOfKept(text) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestScrubKeepsTheArgumentsAndAnnotationsThatAreRead(t *testing.T) {
	got, err := scrub(`apiVersion: v1
kind: Pod
metadata:
  annotations:
    cni.projectcalico.org/podIP: 10.1.1.1/32
    projectcalico.org/metadata: '{"name": "office"}'
spec:
  containers:
  - args:
    - -f
    - /etc/haproxy/haproxy.cfg
`)
	for _, want := range []string{`"10.1.1.1/32"`, `office`, "- args:\n    - -f\n    - /etc/haproxy/haproxy.cfg\n"} {
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("%q is gone (%v):\n%s", want, err, got)
		}
	}
}

func TestScrubRefusesASecretThatIsKeptElsewhere(t *testing.T) {
	if got, err := scrub("apiVersion: v1\nkind: Secret\nx: &value " + planted + "\ndata:\n  a: *value\n"); err == nil {
		t.Errorf("got %s", got)
	}
}

func FuzzScrub(f *testing.F) {
	for _, text := range manifestsWithSecrets() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := scrub(text); err == nil && strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Fatalf("the lines have moved:\n%s", got)
		}
	})
}
