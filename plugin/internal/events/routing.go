package events

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file reads the kernel's rtnetlink messages about links (network interfaces), addresses and routes. The plugin must know which links
// the host uses, but a busy node gets such messages for every pod and Service. So a message has one of three outcomes:
//   - It becomes a [host.Change], which starts a sync. An example is a new default route.
//   - Its link is added to a [Routed], since the host may have just begun to use that link. An example is a new route to a subnet. The main
//     loop then syncs only if the last sync found that link unused.
//   - It is ignored. An example is a pod's new veth.

// Offsets in a routing message.
const (
	typeOffset = 4 // nlmsghdr.nlmsg_type
	// These are from the end of the nlmsghdr.
	prefixOffset    = 1 // rtmsg.rtm_dst_len
	protocolOffset  = 5 // rtmsg.rtm_protocol
	linkFlagsOffset = 8 // ifinfomsg.ifi_flags
)

// classify returns the change that the rtnetlink messages of one datagram stand for.
func (r *Routed) classify(data []byte) (change host.Change) {
	for len(data) >= unix.SizeofNlMsghdr {
		size := binary.NativeEndian.Uint32(data) // nlmsghdr.nlmsg_len
		if size < unix.SizeofNlMsghdr || uint64(size) > uint64(len(data)) {
			break
		}
		body := data[unix.SizeofNlMsghdr:size]
		switch kind := binary.NativeEndian.Uint16(data[typeOffset:]); kind {
		case unix.RTM_NEWLINK, unix.RTM_DELLINK:
			change |= classifyLink(body)
		case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
			change |= r.classifyRoute(body, kind == unix.RTM_NEWROUTE)
		case unix.RTM_NEWADDR, unix.RTM_DELADDR:
			change |= r.classifyAddress(body, kind == unix.RTM_NEWADDR)
		}
		data = after(data, int(size))
	}
	return change
}

// classifyRoute returns a change only for a default route. For any other new route, it adds the route's links to r.
func (r *Routed) classifyRoute(body []byte, isNew bool) host.Change {
	if len(body) < unix.SizeofRtMsg {
		return 0
	}
	if isDefault := body[prefixOffset] == 0; isDefault {
		return host.ChangeNetwork
	}
	if isNew {
		r.add(host.RouteLinks(body[unix.SizeofRtMsg:])...)
	}
	return 0
}

// classifyAddress returns a change only for a global address with a subnet, since every pod's link gets a link-local address and every
// Service may get a single one (a /32 or /128). For any other new address, it adds the link to r.
func (r *Routed) classifyAddress(body []byte, isNew bool) host.Change {
	if len(body) < unix.SizeofIfAddrmsg {
		return 0
	}
	family, prefix, scope := body[0], body[1], body[3] // of ifaddrmsg
	isSingle := prefix == 128 || family == unix.AF_INET && prefix == 32
	if scope == unix.RT_SCOPE_UNIVERSE && !isSingle {
		return host.ChangeNetwork
	}
	if isNew {
		r.add(binary.NativeEndian.Uint32(body[4:])) // ifa_index
	}
	return 0
}

// classifyLink ignores pods' links. Any other link's message is a change of the network. That of a hardware link also counts as a
// change of its PCI function.
func classifyLink(body []byte) host.Change {
	if len(body) < unix.SizeofIfInfomsg {
		return 0
	}
	family, attributes := body[0], body[unix.SizeofIfInfomsg:]
	// Ignore a bridge's messages about its ports, which use another family, and a wireless card's message at each scan.
	if family != unix.AF_UNSPEC || attribute(attributes, unix.IFLA_WIRELESS) != nil {
		return 0
	}
	info := attribute(attributes, unix.IFLA_LINKINFO)
	kind := unix.ByteSliceToString(attribute(info, unix.IFLA_INFO_KIND))
	isLoopback := binary.NativeEndian.Uint32(body[linkFlagsOffset:])&unix.IFF_LOOPBACK != 0
	switch {
	case kind == "veth", kind == "netkit": // A pod's link.
		return 0
	case kind == "" && !isLoopback, kind == "ipoib": // Hardware links have no kind, except InfiniBand's.
		return host.ChangeNetwork | host.ChangePCI
	}
	return host.ChangeNetwork
}

// attribute returns the value of the wanted attribute in a run of rtattrs, or nil. Each starts with its size and its type, of 16 bits each.
func attribute(data []byte, wanted uint16) []byte {
	for len(data) >= unix.SizeofRtAttr {
		size := int(binary.NativeEndian.Uint16(data))
		if size < unix.SizeofRtAttr || size > len(data) {
			break
		}
		if binary.NativeEndian.Uint16(data[2:])&^unix.NLA_F_NESTED == wanted {
			return data[unix.SizeofRtAttr:size]
		}
		data = after(data, size)
	}
	return nil
}

// after returns what follows size bytes and their padding.
func after(data []byte, size int) []byte {
	padded := (size + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1)
	return data[min(padded, len(data)):]
}

// withoutBulkRoutes returns a socket filter against the flood of routes on a node that speaks BGP, which would overflow the socket's queue.
// It drops the messages about routes that a BGP daemon adds, and about deleted routes, which classifyRoute ignores anyway. It keeps every
// message about a default route, whose prefix has length 0.
func withoutBulkRoutes() []unix.SockFilter {
	// netlink writes in the host's byte order, but a filter loads in network byte order. swapped returns n as the filter will see it.
	swapped := func(n uint16) uint32 {
		return uint32(binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, n)))
	}
	const ifEqual, loadByte = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_LD | unix.BPF_B | unix.BPF_ABS
	// Jt and Jf are how many instructions to skip if the value is equal to K, and if it is not.
	return []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: typeOffset}, // 0: load the message's type
		{Code: ifEqual, K: swapped(unix.RTM_DELROUTE), Jt: 4},          // 1: a deleted route goes to 6
		{Code: ifEqual, K: swapped(unix.RTM_NEWROUTE), Jf: 5},          // 2: all but a new route goes to 8
		{Code: loadByte, K: unix.SizeofNlMsghdr + protocolOffset},      // 3: load who added the route
		{Code: ifEqual, K: unix.RTPROT_BGP, Jt: 1},                     // 4: BGP goes to 6
		{Code: ifEqual, K: unix.RTPROT_BIRD, Jf: 2},                    // 5: all but BIRD goes to 8
		{Code: loadByte, K: unix.SizeofNlMsghdr + prefixOffset},        // 6: load the prefix's length
		{Code: ifEqual, K: 0, Jf: 1},                                   // 7: all but a default route goes to 9
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},               // 8: keep
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},                        // 9: drop
	}
}
