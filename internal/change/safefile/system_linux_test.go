package safefile

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// aclReadableBy is rw-r----- plus read access for one more user, as the kernel stores it.
func aclReadableBy(uid uint32) string {
	const owner, user, group, mask, other, noID = 0x01, 0x02, 0x04, 0x10, 0x20, 1<<32 - 1
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{owner, 6, noID}, {user, 4, uid}, {group, 4, noID}, {mask, 4, noID}, {other, 0, noID}} {
		acl = binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16)
		acl = binary.LittleEndian.AppendUint32(acl, entry[2])
	}
	return string(acl)
}

func setAttribute(t *testing.T, path, name, value string) {
	t.Helper()
	if err := unix.Setxattr(path, name, []byte(value), 0); err != nil {
		t.Skipf("%s cannot be set here: %v", name, err)
	}
}

func attribute(path, name string) string {
	value := make([]byte, maxAttribute)
	n, _ := unix.Getxattr(path, name, value)
	return string(value[:max(n, 0)])
}

func TestReplaceKeepsAttributes(t *testing.T) {
	for name, value := range map[string]string{
		"user.origin": "ansible", accessList: aclReadableBy(1234), "security.selinux": "system_u:object_r:etc_t:s0\x00",
	} {
		t.Run(name, func(t *testing.T) {
			f := config(t, 0o640)
			setAttribute(t, f.Path, name, value)
			must(t, open(t, f.Path).Replace(newText))
			if got := attribute(f.Path, name); got != value {
				t.Errorf("got %q, want %q", got, value)
			}
		})
	}
}

func TestAFoldersDefaultACLLetsNobodyNewIn(t *testing.T) {
	f := config(t, 0o640)
	setAttribute(t, filepath.Dir(f.Path), "system.posix_acl_default", aclReadableBy(1234))
	backup := f.BackupName(noon())
	must(t, f.Backup(backup, oldText))
	must(t, f.Replace(newText))
	if attribute(f.Path, accessList) != "" {
		t.Error("the new file has inherited the folder's ACL")
	}
	// With an ACL, the group bits are the most that any named user gets.
	if mode := open(t, backup).info.Mode(); mode != 0o600 {
		t.Errorf("the backup's mode is %v", mode)
	}
}

// smallDisk mounts a file system that only the test's own thread sees, and that ends with it.
func smallDisk(t *testing.T) string {
	folder := t.TempDir()
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("no mount namespace can be made: %v", err)
	}
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(t, unix.Mount("tmpfs", folder, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { must(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	return folder
}

func TestAFullDiskLeavesTheOldFileWhole(t *testing.T) {
	f := create(t, filepath.Join(smallDisk(t), "haproxy.cfg"), 0o644)
	if err := os.WriteFile(f.Path+".filler", make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	long := strings.Repeat(newText, 20000)
	for _, err := range []error{f.Replace(newText), f.Overwrite(long), f.Backup(f.BackupName(noon()), oldText)} {
		if !errors.Is(err, unix.ENOSPC) {
			t.Errorf("got %v", err)
		}
	}
	requireContent(t, f.Path, oldText)
	requireFolder(t, f, "haproxy.cfg", "haproxy.cfg.filler")
	// A rollback relies on this.
	must(t, f.Overwrite(newText))
}

func TestAReadOnlyDiskIsNotWritable(t *testing.T) {
	f := create(t, filepath.Join(smallDisk(t), "haproxy.cfg"), 0o644)
	must(t, f.Writable())
	must(t, unix.Mount("", filepath.Dir(f.Path), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	if err := f.Writable(); !errors.Is(err, unix.EROFS) {
		t.Errorf("got %v", err)
	}
}
