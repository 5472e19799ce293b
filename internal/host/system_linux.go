package host

import (
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	supported        = true
	descriptorFolder = "/proc/self/fd/"
)

// namelessFile returns an empty file that lives in memory.
func namelessFile() (*os.File, error) {
	const name = "haproxy.cfg"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// KernelLog is what dmesg prints, with each line's priority before it.
func KernelLog() (string, error) {
	const most = 4 << 20
	buffer := make([]byte, most)
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, buffer)
	return string(buffer[:max(n, 0)]), err
}

// inNetwork calls do in the network namespace of a process, or in ours for pid 0.
// Sockets that do opens stay in that namespace.
func inNetwork(pid int, do func() error) error {
	if pid == 0 {
		return do()
	}
	namespace, err := os.Open(procPath(pid, "ns/net"))
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan error)
	go func() { done <- visitNetwork(namespace, do) }()
	return <-done
}

func visitNetwork(namespace *os.File, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer home.Close()
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err = do()
	// A thread that cannot return stays locked, and so ends with this goroutine.
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// withShortPath calls do with a name for the socket that fits into a socket address.
func withShortPath(socket string, do func(string) error) error {
	if len(socket) < maxSocketPath || socket[0] == '@' {
		return do(socket)
	}
	fd, err := unix.Open(socket, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return do(descriptorFolder + strconv.Itoa(fd))
}
