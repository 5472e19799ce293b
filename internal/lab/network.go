package lab

import (
	"errors"
	"net"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// FreePort returns a TCP port that refuses connections on every address until something listens
// on it. On Linux it stays reserved for the whole test, so a server can stop and start on it.
func FreePort(t testing.TB) int {
	t.Helper()
	// A socket that is bound with SO_REUSEADDR but does not listen keeps the kernel from handing
	// the port out again, yet lets a server bind it. Other systems do not allow that.
	fd, port := boundSocket(t, [4]byte{})
	if runtime.GOOS == "linux" {
		t.Cleanup(func() { _ = syscall.Close(fd) })
	} else {
		must(t, syscall.Close(fd))
	}
	return port
}

// FreeAddress returns 127.0.0.1 with a FreePort.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return address("127.0.0.1", FreePort(t))
}

// FreeHost returns a loopback address that no other test has, for a server that needs a well-known
// port. Only Linux has such addresses.
func FreeHost(t testing.TB) string {
	t.Helper()
	reserved := FreePort(t)
	return net.IPv4(127, 1, byte(reserved>>8), byte(reserved)).String()
}

// Listen listens until the test ends. On Linux its Close takes effect at once, even while another
// test's child, between its fork and its exec, holds a copy of the socket.
func Listen(t testing.TB, address string) net.Listener {
	t.Helper()
	plain, err := net.Listen("tcp", address)
	must(t, err)
	listener := promptListener{plain.(*net.TCPListener)}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

type promptListener struct{ *net.TCPListener }

func (l promptListener) Close() error {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	return l.TCPListener.Close()
}

// FullQueue returns the address of a listener whose accept queue is full, so that connecting to
// it times out just as it does to a host that drops packets.
func FullQueue(t testing.TB) string {
	t.Helper()
	fd, port := boundSocket(t, [4]byte{127, 0, 0, 1})
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.Listen(fd, 1))
	addr := address("127.0.0.1", port)
	for range 16 {
		conn, err := net.DialTimeout("tcp", addr, 300*time.Millisecond)
		var failure net.Error
		if errors.As(err, &failure) && failure.Timeout() {
			return addr
		}
		if err != nil {
			break
		}
		t.Cleanup(func() { _ = conn.Close() })
	}
	t.Skip("this system does not drop connections to a full accept queue")
	return ""
}

func boundSocket(t testing.TB, ip [4]byte) (fd, port int) {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	must(t, err)
	must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: ip}))
	name, err := syscall.Getsockname(fd)
	must(t, err)
	return fd, name.(*syscall.SockaddrInet4).Port
}

func address(host string, port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port))
}
