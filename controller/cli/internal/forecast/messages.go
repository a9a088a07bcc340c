package forecast

import "github.com/nodefit/nodefit/controller/internal/rule"

// Message is a refusal or a note, and the nodes that it applies to.
type Message struct {
	// Message is the text for the first node. A rule's refusal may quote a value that differs on the other nodes.
	Message string `json:"message"`
	// Nodes is empty if the message does not depend on the node.
	Nodes []string `json:"nodes"`
}

// messageSet merges the messages about the same thing on many nodes.
type messageSet struct {
	all   []Message
	index map[messageKey]int // the place in all
}

// messageKey says which messages are about the same thing. For a rule's refusal, it is the refusal without its reason, which may
// differ from node to node. For any other message, it is the whole text.
type messageKey struct {
	refusal rule.Refusal
	text    string
}

func newMessageSet() *messageSet { return &messageSet{all: []Message{}, index: map[messageKey]int{}} }

func (s *messageSet) addRefusals(node string, refusals []rule.Refusal) {
	for _, r := range refusals {
		s.add(node, messageKey{refusal: rule.Refusal{Source: r.Source, Kind: r.Kind, Item: r.Item}}, r.String())
	}
}

func (s *messageSet) addTexts(node string, texts ...string) {
	for _, text := range texts {
		s.add(node, messageKey{text: text}, text)
	}
}

// add records that a message applies to a node. node is "" for a message that does not depend on the node.
func (s *messageSet) add(node string, key messageKey, text string) {
	i, seen := s.index[key]
	if !seen {
		i = len(s.all)
		s.index[key] = i
		s.all = append(s.all, Message{text, []string{}})
	}
	if node != "" {
		s.all[i].Nodes = append(s.all[i].Nodes, node)
	}
}
