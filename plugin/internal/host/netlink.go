package host

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file asks the kernel, over rtnetlink, which network interfaces the host's routes lead through. The host depends on those interfaces,
// so their hardware must not go to a pod.

// kernelRoutes returns the interfaces of every hop of the routes in all tables, or only of the default routes. All routes together cover
// every interface with an address too, since the local table has a route for each address. The result maps an interface's name to whether
// it carries a default route.
func kernelRoutes(onlyDefault bool) (routes, error) {
	nexthops, err := nexthopObjects() // Routes may share a next hop, which is then a kernel object of its own ("ip nexthop").
	if err != nil {
		return nil, fmt.Errorf("list the nexthop objects: %w", err)
	}
	carriesDefaultByIndex := map[uint32]bool{} // Every interface that is in use gets an entry, whether true or false.
	for _, hop := range nexthops {
		// A nexthop with a gateway puts its interface in use: with BGP unnumbered, nothing else may show that. Skip nexthops without
		// a gateway, which a routing daemon may make for any link that is up.
		if hop.hasGateway && !onlyDefault {
			carriesDefaultByIndex[hop.index] = false
		}
	}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		err := dump(unix.RTM_GETROUTE, family, unix.SizeofRtMsg, func(header, body []byte) {
			routeFamily, prefixLength := header[0], header[1] // rtm_family and rtm_dst_len
			if routeFamily != family {                        // With IPv6 off, the kernel answers for all families.
				return
			}
			isDefault := prefixLength == 0
			if onlyDefault && !isDefault {
				return
			}
			route := parseAttributes(body)
			if family == unix.AF_INET6 && isLinkLocalOrMulticast(hex.EncodeToString(route[unix.RTA_DST])) {
				return // Every interface gets such routes, so they show no use.
			}
			for _, index := range hopsOf(route, nexthops) {
				carriesDefaultByIndex[index] = carriesDefaultByIndex[index] || isDefault
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the routes: %w", err)
		}
	}
	return byInterfaceName(carriesDefaultByIndex)
}

// rtaNexthopID is RTA_NH_ID.
const rtaNexthopID = 30

// hopsOf returns the indexes of a route's interfaces. A route names one interface, lists several hops, or has the ID of one of the
// nexthop objects.
func hopsOf(route attributes, objects map[uint32]nexthop) (indexes []uint32) {
	if index := route.number(unix.RTA_OIF); index != 0 {
		indexes = append(indexes, index)
	}
	// Each rtnexthop starts with its length, and has its interface at offset 4.
	for hops := route[unix.RTA_MULTIPATH]; len(hops) >= unix.SizeofRtNexthop; {
		indexes = append(indexes, binary.NativeEndian.Uint32(hops[4:]))
		hops = hops[recordSize(hops, unix.SizeofRtNexthop):]
	}
	if object, found := objects[route.number(rtaNexthopID)]; found {
		indexes = append(indexes, object.index)
		for _, member := range object.members {
			indexes = append(indexes, objects[member].index)
		}
	}
	return indexes
}

// RouteLinks returns the indexes of a route's interfaces, given the attributes of its RTM_NEWROUTE message. It does not look
// nexthop objects up.
func RouteLinks(data []byte) []uint32 { return hopsOf(parseAttributes(data), nil) }

// LinkNames returns the names of the interfaces whose indexes are the map's keys. It leaves out loopback, and interfaces that have gone.
func LinkNames(indexes map[uint32]bool) ([]string, error) {
	table, err := byInterfaceName(indexes)
	return slices.Sorted(maps.Keys(table)), err
}

// A nexthop is a kernel object that routes can share. It has the index of one interface, or is a group with the IDs of its members.
type nexthop struct {
	index      uint32
	hasGateway bool
	members    []uint32
}

// nexthopObjects returns the kernel's nexthop objects by ID.
func nexthopObjects() (map[uint32]nexthop, error) {
	objects := map[uint32]nexthop{}
	err := dump(unix.RTM_GETNEXTHOP, unix.AF_UNSPEC, unix.SizeofNhmsg, func(_, body []byte) {
		hop := parseAttributes(body)
		object := nexthop{index: hop.number(unix.NHA_OIF), hasGateway: hop[unix.NHA_GATEWAY] != nil}
		for member := range slices.Chunk(hop[unix.NHA_GROUP], unix.SizeofNexthopGrp) {
			object.members = append(object.members, binary.NativeEndian.Uint32(member))
		}
		objects[hop.number(unix.NHA_ID)] = object
	})
	if errors.Is(err, unix.EOPNOTSUPP) { // Linux before 5.3 has no nexthop objects.
		err = nil
	}
	return objects, err
}

// byInterfaceName turns a map by interface index into one by name, with the same values. It leaves out loopback, and interfaces that
// have gone.
func byInterfaceName(indexes map[uint32]bool) (routes, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0) // Any socket will do for the ioctl.
	if err != nil {
		return nil, fmt.Errorf("name the links: %w", err)
	}
	defer unix.Close(fd)
	table := routes{}
	for index, isDefault := range indexes {
		var request unix.Ifreq
		request.SetUint32(index)
		if err := unix.IoctlIfreq(fd, unix.SIOCGIFNAME, &request); err == nil {
			table.add(request.Name(), isDefault)
		} else if !IsAbsent(err) {
			return nil, fmt.Errorf("name link %d: %w", index, err)
		}
	}
	return table, nil
}

// attributes are those of one netlink message, by type.
type attributes map[uint16][]byte

// number returns an attribute of 32 bits, or 0.
func (a attributes) number(kind uint16) uint32 {
	if len(a[kind]) < 4 {
		return 0
	}
	return binary.NativeEndian.Uint32(a[kind])
}

// datagrams pools the buffers for the kernel's replies. New buffers would be most of what a scan of an idle node allocates.
var datagrams = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// dump visits all of the kernel's routing objects of one kind, whose messages start with a header of headerSize bytes.
// It stands in for [syscall.NetlinkRIB], whose request is too short for nexthop objects.
func dump(kind uint16, family byte, headerSize int, visit func(header, body []byte)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request := make([]byte, unix.SizeofNlMsghdr+headerSize)
	header := unix.NlMsghdr{Len: uint32(len(request)), Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
	_, _ = binary.Encode(request, binary.NativeEndian, header) // This cannot fail: the request has room for the header.
	request[unix.SizeofNlMsghdr] = family                      // Each kind's own header starts with the family.
	if _, err := unix.Write(fd, request); err != nil {
		return err
	}
	buffer := datagrams.Get().(*[64 << 10]byte)
	defer datagrams.Put(buffer)
	for {
		n, err := unix.Read(fd, buffer[:])
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if status := int32(binary.NativeEndian.Uint32(m.Data)); status < 0 {
					return unix.Errno(-status)
				}
				return nil
			}
			visit(m.Data[:headerSize], m.Data[headerSize:])
		}
	}
}

// parseAttributes takes a run of rtattrs. Each has its size, its type and its value, and is padded to a multiple of four bytes.
func parseAttributes(data []byte) attributes {
	all := attributes{}
	for len(data) >= unix.SizeofRtAttr {
		size := recordSize(data, unix.SizeofRtAttr)
		kind := binary.NativeEndian.Uint16(data[2:])
		all[kind] = data[unix.SizeofRtAttr:size]
		padded := (size + unix.RTA_ALIGNTO - 1) &^ (unix.RTA_ALIGNTO - 1)
		data = data[min(padded, len(data)):]
	}
	return all
}

// recordSize returns the size of the record at the start of data, which is in its first two bytes. A size that is less than the header or
// more than the data is clamped.
func recordSize(data []byte, headerSize int) int {
	size := int(binary.NativeEndian.Uint16(data))
	return min(max(size, headerSize), len(data))
}
