package lab

import (
	"syscall"

	"github.com/prometheus/procfs"
)

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// onlyZombies reports whether all of a process group has exited. In a container nothing may reap them.
func onlyZombies(group int) bool {
	processes, err := procfs.AllProcs()
	if err != nil {
		return false
	}
	for _, process := range processes {
		// A process shows as a zombie once its first thread has ended, while the others keep its files open.
		if stat, err := process.Stat(); err == nil && stat.PGRP == group && (stat.State != "Z" || stat.NumThreads > 1) {
			return false
		}
	}
	return true
}
