#!/bin/sh
# Usage: boot-systemd.sh SCRATCH PROGRAM ARGUMENT...
# Boots this machine's systemd on a throwaway copy of its root, runs PROGRAM as a service, and exits
# with its status. It must start as pid 1 of new pid, mount, network, UTS, IPC and cgroup namespaces.
# SCRATCH holds fairway and its unit for serve, which are installed.
# Exit status 77 means that the kernel does not allow it.
set -eu
[ $$ = 1 ] || { echo "this must run in namespaces of its own" >&2; exit 2; }
trap 'exit 77' EXIT
scratch=$1 program=$2
shift 2
root=$scratch/root

mount --make-rprivate /
: >"$scratch/output"
mkdir "$root" "$scratch/layers"
mount -t tmpfs tmpfs "$scratch/layers"
mkdir "$scratch/layers/upper" "$scratch/layers/work"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/layers/upper,workdir=$scratch/layers/work" "$root"
for folder in dev run tmp; do mount -t tmpfs tmpfs "$root/$folder"; done
for file in dev/null dev/zero dev/random dev/urandom; do
	: >"$root/$file"
	mount --bind "/$file" "$root/$file"
done
: >"$root/output"
mount --bind "$scratch/output" "$root/output"
cp "$program" "$root/program"

# Read-only, these tell systemd to leave the kernel's settings and devices alone.
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"

units=$root/etc/systemd/system
rm -rf "$units" "$root/etc/haproxy" "$root/var/lib/fairway" "$root/var/log/journal"
mkdir -p "$units" "$root/etc/haproxy" "$root/etc/systemd/system-generators"
cp "$scratch/fairway" "$root/usr/bin/fairway"
cp "$scratch/fairway-serve.service" "$units"
# This /dev has too little in it for systemd to make a private one.
mkdir "$units/fairway-serve.service.d"
printf '[Service]\nPrivateDevices=no\n' >"$units/fairway-serve.service.d/devices.conf"
for generator in /lib/systemd/system-generators/*; do
	ln -sf /dev/null "$root/etc/systemd/system-generators/${generator##*/}"
done
# A target's .wants folder cannot be overridden, so mask what the packages put there.
for wanted in /lib/systemd/system/*.wants/*; do
	case $wanted in *journald*) ;; *) ln -sf /dev/null "$units/${wanted##*/}" ;; esac
done
for target in sysinit basic network-online; do
	printf '[Unit]\nDefaultDependencies=no\n' >"$units/$target.target"
done
cat >"$units/program.service" <<UNIT
[Unit]
Wants=systemd-journald.service systemd-journald-dev-log.socket
After=systemd-journald.service systemd-journald-dev-log.socket
SuccessAction=exit-force
FailureAction=exit-force

[Service]
Type=oneshot
Environment=FAIRWAY_THROWAWAY_ROOT=1
ExecStart=/program $*
StandardOutput=append:/output
UNIT

cd "$root"
mkdir old
pivot_root . old
umount -l /old
exec env -i container=test "$(command -v setpriv)" \
	--bounding-set=-sys_time,-sys_module,-sys_boot,-sys_rawio,-syslog,-mknod,-audit_control,-audit_read,-audit_write,-bpf \
	/lib/systemd/systemd --unit=program.service --log-target=journal
