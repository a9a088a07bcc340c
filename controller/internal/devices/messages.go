package devices

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/internal/text"
)

// Many nodes may report the same note or refusal about a DevicePolicy or HostSetup. This file condenses their messages into a few lines
// for the object's status, such as "node-1 and 40 other nodes: <message>".

// Every node watches a policy's status, so it has to stay small.
const (
	maxMessages      = 5
	maxMessageLength = 512
)

// nodeMessages maps each note or refusal to the nodes that reported it.
type nodeMessages map[string][]string

// add records that a node has reported some messages. A node that repeats a message is listed only once, provided that all calls for one
// node are made before those for the next.
func (m nodeMessages) add(node string, messages ...string) {
	for _, message := range messages {
		if nodes := m[message]; len(nodes) == 0 || nodes[len(nodes)-1] != node {
			m[message] = append(nodes, node)
		}
	}
}

// summary returns the most common messages, each with one node as an example.
func (m nodeMessages) summary() []string {
	messages := slices.Sorted(maps.Keys(m))
	slices.SortStableFunc(messages, func(a, b string) int { return len(m[b]) - len(m[a]) })
	var lines []string
	for _, message := range messages {
		where := slices.Min(m[message])
		if others := len(m[message]) - 1; others > 0 {
			where += " and " + count(others, "other node")
		}
		lines = append(lines, where+": "+text.Shorten(message, maxMessageLength))
	}
	return firstFew(lines)
}

// firstFew returns at most maxMessages lines, and then a line that counts the rest.
func firstFew(lines []string) []string {
	if len(lines) <= maxMessages {
		return lines
	}
	return append(lines[:maxMessages], fmt.Sprintf("and %d more", len(lines)-maxMessages))
}

// count returns, for example, "1 node" or "3 nodes".
func count[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
