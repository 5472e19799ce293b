//go:build linux

package proxy

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// proxyHeader is the PROXY protocol's header of this version, or nil for version 0.
func proxyHeader(version int, source, destination netip.AddrPort) []byte {
	from, to := source.Addr(), destination.Addr()
	name, family := "TCP6", byte(0x21)
	if from.Is4() {
		name, family = "TCP4", 0x11
	}
	switch version {
	case 0:
		return nil
	case 1:
		return fmt.Appendf(nil, "PROXY %s %s %s %d %d\r\n", name, from, to, source.Port(), destination.Port())
	}
	body := append(from.AsSlice(), to.AsSlice()...)
	body = binary.BigEndian.AppendUint16(body, source.Port())
	body = binary.BigEndian.AppendUint16(body, destination.Port())
	return append(append([]byte("\r\n\r\n\x00\r\nQUIT\n\x21"), family, 0, byte(len(body))), body...)
}
