package host

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"fairway/internal/observe"
)

// Network is the state of an instance's network namespace.
type Network struct {
	Addresses []netip.Addr
	// NonlocalBind and NonlocalBind6 are the ip_nonlocal_bind sysctls, or nil if unread.
	NonlocalBind, NonlocalBind6 *bool
}

// foreignNetwork is the process whose network namespace has to be entered, or 0.
func (in Instance) foreignNetwork() int {
	if in.SharesNetwork {
		return 0
	}
	return in.PID
}

// Network reads the addresses and sysctls that decide what HAProxy can bind.
func (in Instance) Network() (Network, error) {
	var n Network
	err := inNetwork(in.foreignNetwork(), func() error {
		n.NonlocalBind, n.NonlocalBind6 = sysctl("ipv4/ip_nonlocal_bind"), sysctl("ipv6/ip_nonlocal_bind")
		addresses, err := net.InterfaceAddrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				n.Addresses = append(n.Addresses, prefix.Addr().Unmap())
			}
		}
		return err
	})
	return n, err
}

// NetworkSysctls prints, as sysctl does, the settings of a process's network that bear on a proxy.
func NetworkSysctls(pid int) (string, error) {
	if sameFile(procPath(pid, "net/dev"), "/proc/self/net/dev") {
		pid = 0
	}
	var text strings.Builder
	err := inNetwork(pid, func() error {
		for _, name := range []string{
			"core/somaxconn", "ipv4/ip_local_port_range", "ipv4/ip_nonlocal_bind", "ipv4/ip_unprivileged_port_start", "ipv4/tcp_fin_timeout",
			"ipv4/tcp_keepalive_time", "ipv4/tcp_max_syn_backlog", "ipv4/tcp_tw_reuse", "ipv6/bindv6only", "ipv6/conf/all/disable_ipv6", "ipv6/ip_nonlocal_bind",
		} {
			if value, err := os.ReadFile("/proc/sys/net/" + name); err == nil {
				text.WriteString("net." + strings.ReplaceAll(name, "/", ".") + " = " + string(value))
			}
		}
		return nil
	})
	return text.String(), err
}

func sysctl(name string) *bool {
	text, err := os.ReadFile("/proc/sys/net/" + name)
	if err != nil {
		return nil
	}
	return new(strings.TrimSpace(string(text)) != "0")
}

// Listeners lists the listening TCP sockets of the instance's network namespace. An owner stays
// unnamed if we may not see it, or if ctx ends first. Those in known, which it updates, need no search.
func (in Instance) Listeners(ctx context.Context, known Owners) ([]observe.Listener, error) {
	table, err := in.ownListeners()
	if err != nil {
		return nil, err
	}
	foreign := maps.Clone(table.unowned)
	for socket, i := range foreign {
		if owner, searched := known[socket]; searched && (owner.PID == 0 || exists(procPath(owner.PID, "stat"))) {
			table.all[i].PID, table.all[i].Program = owner.PID, owner.Program
			delete(table.unowned, socket)
		}
	}
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		if ctx.Err() == nil && !in.Has(proc.PID) {
			table.claim(proc.PID)
		}
	}
	clear(known)
	for socket, i := range foreign {
		if table.all[i].PID != 0 || ctx.Err() == nil {
			known[socket] = table.all[i]
		}
	}
	slices.SortStableFunc(table.all, func(a, b observe.Listener) int { return a.Address.Compare(b.Address) })
	return table.all, nil
}

// Owners are the sockets whose owner has been looked for, by what a descriptor links to.
type Owners map[string]observe.Listener

type listenerTable struct {
	all []observe.Listener
	// unowned maps what a descriptor links to, such as "socket:[123]", to an index in all.
	unowned map[string]int
}

// ownListeners names the owner only of the instance's own sockets.
func (in Instance) ownListeners() (*listenerTable, error) {
	table := &listenerTable{all: []observe.Listener{}, unowned: map[string]int{}}
	dir := "/proc/self/net/"
	if !in.SharesNetwork {
		dir = procPath(in.PID, "net/")
	}
	if err := table.read(dir + "tcp"); err != nil {
		return nil, err
	}
	if err := table.read(dir + "tcp6"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, p := range in.Processes() {
		table.claim(p.PID)
	}
	return table, nil
}

func (t *listenerTable) read(file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	// The kernel lists listeners first, and a busy balancer has very many connections after them.
	const enoughConnections = 1000
	lines := bufio.NewScanner(f)
	for others := 0; others < enoughConnections && lines.Scan(); others++ {
		if listener, inode, ok := parseListener(lines.Text()); ok {
			t.unowned["socket:["+inode+"]"] = len(t.all)
			t.all, others = append(t.all, listener), 0
		}
	}
	return lines.Err()
}

// parseListener reads a line of /proc/net/tcp or tcp6.
func parseListener(line string) (listener observe.Listener, inode string, ok bool) {
	const listening = "0A"
	fields := strings.Fields(line)
	if len(fields) < 10 || fields[3] != listening {
		return listener, "", false
	}
	hexAddress, hexPort, _ := strings.Cut(fields[1], ":")
	_, hexWaiting, _ := strings.Cut(fields[4], ":")
	raw, addressErr := hex.DecodeString(hexAddress)
	port, portErr := strconv.ParseUint(hexPort, 16, 16)
	waiting, waitingErr := strconv.ParseUint(hexWaiting, 16, 31)
	// The address is printed as 32-bit words in the machine's byte order.
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, valid := netip.AddrFromSlice(raw)
	listener = observe.Listener{Address: netip.AddrPortFrom(address.Unmap(), uint16(port)), Waiting: int(waiting)}
	return listener, fields[9], valid && errors.Join(addressErr, portErr, waitingErr) == nil
}

// claim names a process as the owner of the sockets that it holds.
func (t *listenerTable) claim(pid int) {
	if len(t.unowned) == 0 {
		return
	}
	dir, err := os.Open(procPath(pid, "fd"))
	if err != nil {
		return
	}
	defer dir.Close()
	// Listeners are opened before connections, so they have the low descriptors.
	const slack = 4096
	descriptors, _ := dir.Readdirnames(slack + len(t.all))
	for _, fd := range descriptors {
		target := link(pid, "fd/"+fd)
		if i, found := t.unowned[target]; found {
			name, _ := os.ReadFile(procPath(pid, "comm"))
			t.all[i].PID, t.all[i].Program = pid, strings.TrimSpace(string(name))
			delete(t.unowned, target)
		}
	}
}
