package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"time"
)

// Monitor runs a command of QEMU's machine protocol (QMP), such as device_add.
func (g *Guest) Monitor(ctx context.Context, command string, arguments map[string]any) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", g.path(monitorSocket))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	type request struct {
		Execute   string         `json:"execute"`
		Arguments map[string]any `json:"arguments,omitempty"`
	}
	replies := json.NewDecoder(conn)
	// QMP accepts no other command on a new connection until it has had qmp_capabilities.
	for _, r := range []request{{Execute: "qmp_capabilities"}, {command, arguments}} {
		if err := json.NewEncoder(conn).Encode(r); err != nil {
			return err
		}
		if err := awaitResult(replies); err != nil {
			return fmt.Errorf("QEMU's %s: %w", r.Execute, err)
		}
	}
	return nil
}

// awaitResult reads QEMU's messages until one is the result of a command. It skips the greeting and any events.
func awaitResult(replies *json.Decoder) error {
	for {
		var reply struct {
			Return json.RawMessage
			Error  *struct{ Class, Desc string }
		}
		err := replies.Decode(&reply)
		switch {
		case err != nil:
			return err
		case reply.Error != nil:
			return fmt.Errorf("%s: %s", reply.Error.Class, reply.Error.Desc)
		case reply.Return != nil:
			return nil
		}
	}
}

// SetCable plugs a NIC's cable in, or pulls it.
func (g *Guest) SetCable(ctx context.Context, nic NIC, plugged bool) error {
	return g.Monitor(ctx, "set_link", map[string]any{"name": nic.id(), "up": plugged})
}
