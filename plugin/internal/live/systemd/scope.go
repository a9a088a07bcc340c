// Package systemd reads and sets the device rules that systemd applies to a container's scope at each reload or change.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/godbus/dbus/v5"
)

// Scope is a connection to systemd, about one scope: the unit that holds a container's processes and owns its cgroup.
type Scope struct {
	conn     *dbus.Conn
	unit     string
	hostRoot string
}

// Dial connects to the socket that systemd has for root, which needs no bus. The connection ends with ctx.
func Dial(ctx context.Context, hostRoot, unit string) (*Scope, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(hostRoot, "run/systemd/private"))
	if err != nil {
		return nil, err
	}
	conn, err := dbus.NewConn(socket, dbus.WithContext(ctx))
	if err != nil {
		socket.Close()
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		conn.Close()
		return nil, fmt.Errorf("authenticate: %w", err)
	}
	return &Scope{conn: conn, unit: unit, hostRoot: hostRoot}, nil
}

// Close ends the connection.
func (s *Scope) Close() { s.conn.Close() }

const service = "org.freedesktop.systemd1"

// objectPath returns the unit's name on the bus. It writes a leading digit, and all but letters and digits, in hex: crio-1.scope becomes
// crio_2d1_2escope.
func (s *Scope) objectPath() dbus.ObjectPath {
	var name strings.Builder
	for i, c := range []byte(s.unit) {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		if isLetter || isDigit && i > 0 {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "_%02x", c)
		}
	}
	return dbus.ObjectPath("/org/freedesktop/systemd1/unit/" + name.String())
}

func (s *Scope) property(name string, into any) error {
	if err := s.conn.Object(service, s.objectPath()).StoreProperty(service+".Scope."+name, into); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}

// DeviceAllow returns the devices that systemd lets the scope's processes use. The list is empty if the runtime does not set it.
func (s *Scope) DeviceAllow() (List, error) {
	var list List
	err := s.property("DeviceAllow", &list)
	return list, err
}

// SetDeviceAllow replaces the list. systemd has applied it when this returns.
func (s *Scope) SetDeviceAllow(list List) error {
	type property struct {
		Name  string
		Value dbus.Variant
	}
	// Set the property twice: an empty value clears the list, and any other adds to it.
	properties := []property{{"DeviceAllow", dbus.MakeVariant(List{})}, {"DeviceAllow", dbus.MakeVariant(list)}}
	const untilReboot = true
	manager := s.conn.Object(service, "/org/freedesktop/systemd1")
	if err := manager.Call(service+".Manager.SetUnitProperties", 0 /* flags */, s.unit, untilReboot, properties).Err; err != nil {
		return fmt.Errorf("set DeviceAllow: %w", err)
	}
	return nil
}

// PinnedFilters returns the paths of the device filters, which are BPF programs, that systemd attaches for the runtime.
func (s *Scope) PinnedFilters() ([]string, error) {
	var programs []struct{ Kind, Path string }
	err := s.property("BPFProgram", &programs)
	if refusal, ok := errors.AsType[dbus.Error](err); ok && refusal.Name == "org.freedesktop.DBus.Error.UnknownProperty" {
		return nil, nil // Before version 249, systemd lacks the property.
	}
	var paths []string
	for _, program := range programs {
		if program.Kind == "device" {
			paths = append(paths, filepath.Join(s.hostRoot, program.Path))
		}
	}
	return paths, err
}
