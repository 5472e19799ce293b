package host

import (
	"slices"
	"testing"

	"fairway/internal/source"
)

const (
	unified = "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
	split   = "31 1 0:27 / /cg/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n32 1 0:28 /pods /cg/memory rw - cgroup cgroup rw,memory\n" +
		"33 1 0:29 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
)

func TestCgroupFolders(t *testing.T) {
	for _, c := range []struct {
		cgroups, mounts string
		want            []string
	}{
		{"0::/pods/a\n", unified, []string{"/sys/fs/cgroup/pods/a", "/sys/fs/cgroup/pods"}},
		{"0::/\n", unified, nil},
		{"0::/../outside\n", unified, nil},
		{"3:cpuset:/x\n2:cpuacct,cpu:/pods/a\n1:memory:/pods/a\n0::/y\n", split, []string{"/cg/cpu,cpuacct/pods/a", "/cg/cpu,cpuacct/pods", "/cg/memory/a"}},
	} {
		if got := cgroupFolders(c.cgroups, c.mounts); !slices.Equal(got, c.want) {
			t.Errorf("%q gives %q, want %q", c.cgroups, got, c.want)
		}
	}
}

func TestOnlyAPodThatIsAlwaysRestartedCountsAsOne(t *testing.T) {
	for policy, want := range map[string]bool{"": true, "Always": true, "OnFailure": false, "Never": false} {
		text := "apiVersion: v1\nkind: Pod\nmetadata: {name: lb}\nspec:\n  restartPolicy: " + policy + "\n  containers: [{name: lb, image: haproxy}]\n"
		if pods := podsIn(source.NewFile("lb.yaml", text)); len(pods) != 1 || pods[0].Restarted != want {
			t.Errorf("restartPolicy %q gives %+v", policy, pods)
		}
		if pods := podsIn(source.NewFile(".lb.yaml", text)); len(pods) != 0 {
			t.Errorf("the kubelet skips a name with a leading dot, but got %+v", pods)
		}
	}
}

func FuzzCgroupFolders(f *testing.F) {
	f.Add("0::/pods/a\n1:memory:/pods/a\n", unified+split)
	f.Add("0::relative\n", "1 1 0:1 r /m rw - cgroup2 a b")
	f.Fuzz(func(_ *testing.T, cgroups, mounts string) {
		cgroupFolders(cgroups, mounts)
		overlayLayers(mounts)
	})
}
