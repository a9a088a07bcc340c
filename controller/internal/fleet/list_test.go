package fleet

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestOnlyAWholePageIsAList(t *testing.T) {
	const page = `{"kind": "List", "metadata": {"resourceVersion": "7", "continue": "next"}, "items": [{"name": "a"}, {"name": "b"}]}`
	type thing struct {
		Name string `json:"name"`
	}
	var names []string
	decode := func(text string) (string, error) {
		position, err := decodePage(newStream("things", strings.NewReader(text)), func(item *thing, _ *DecodeError) { names = append(names, item.Name) })
		return position.Continue, err
	}
	if next, err := decode(page); err != nil || next != "next" || !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("got %q, then %q: %v", names, next, err)
	}
	if _, err := decode(`{"items": null, "metadata": {"resourceVersion": "7"}}`); err != nil {
		t.Errorf("an empty list: %v", err)
	}
	bad := []string{`null`, `{}`, `[]`, `<html>`, `{"metadata": {"resourceVersion": "7"}, "items": {}}`}
	for end := range len(page) {
		bad = append(bad, page[:end])
	}
	for _, text := range bad {
		if _, err := decode(text); err == nil {
			t.Errorf("%q passed for a list", text)
		}
	}
}

func TestOnlyAWholeProtobufPageIsAList(t *testing.T) {
	list := corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "next"}, Items: make([]corev1.Node, 2)}
	list.Items[0].Name, list.Items[1].Name = "a", "b"
	var page bytes.Buffer
	if err := protobuf.NewSerializer(nil, nil).Encode(&list, &page); err != nil {
		t.Fatal(err)
	}
	for end := range page.Len() + 1 {
		var names []string
		position, err := decodeProtobufPage(bytes.NewReader(page.Bytes()[:end]), new(bytes.Buffer), func(n *corev1.Node, _ *DecodeError) { names = append(names, n.Name) })
		whole := position.Continue == "next" && slices.Equal(names, []string{"a", "b"})
		if err == nil && !whole || err != nil && end == page.Len() {
			t.Errorf("%d of %d bytes gave %q, %+v and %v", end, page.Len(), names, position, err)
		}
	}
}
