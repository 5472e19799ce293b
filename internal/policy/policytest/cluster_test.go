package policytest_test

import (
	"testing"

	"pgregory.net/rapid"

	"fairway/internal/kube"
	"fairway/internal/policy"
	"fairway/internal/policy/policytest"
	"fairway/internal/source"
)

func TestEveryPolicyIsValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var objects kube.Objects
		text := policytest.Cluster(t)
		if err := objects.Read(source.NewFile("cluster.yaml", text), ""); err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		c, err := policy.Compile(&objects, policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, ignored := range c.Ignored {
			if ignored.Invalid {
				t.Fatalf("%s: %s\n%s", ignored.At.Cite().Place(), ignored.Why, text)
			}
		}
	})
}
