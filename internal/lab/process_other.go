//go:build !linux

package lab

import "syscall"

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

// onlyZombies is false because these systems reap orphans at once.
func onlyZombies(int) bool { return false }
