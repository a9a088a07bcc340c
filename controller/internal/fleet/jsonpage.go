package fleet

import (
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// decodePage decodes one page of a list in JSON, {"metadata": {...}, "items": [...]}, and returns its metadata. It calls visit for each
// item as soon as that item is decoded. client-go's pager decodes a whole page at once, which for a page of NodeFeatures takes tens of
// megabytes.
func decodePage[O any](s *stream, visit func(*O, *DecodeError)) (listMeta metav1.ListMeta, err error) {
	err = decodeEach(s, '{', func() error {
		field, err := s.ReadToken()
		if err != nil {
			return err
		}
		switch field.String() {
		case "metadata":
			return jsonv2.UnmarshalDecode(s.Decoder, &listMeta)
		case "items":
			return decodeEach(s, '[', func() error { return decodeItem(s, visit) })
		default:
			return s.SkipValue()
		}
	})
	if err == nil && listMeta.ResourceVersion == "" { // Every list has one, so this is some other JSON.
		err = errNoList
	}
	return listMeta, err
}

// decodeItem decodes the next object and visits it. If some values do not fit the type O, the object is visited without them, and with a
// DecodeError.
func decodeItem[O any](s *stream, visit func(*O, *DecodeError)) error {
	item := new(O)
	var fault *DecodeError
	data, err := s.next(item)        // It decodes into item, and returns the object's text too.
	if err != nil && len(data) > 0 { // The object's text was read in full, so the error is in its values and not in the stream.
		item, fault, err = decodeFaulty[O](s.resource, data)
	}
	if err != nil {
		return err
	}
	visit(item, fault)
	return nil
}

// decodeEach reads a JSON object if opening is '{', or an array if it is '['. It calls readMember for each member. A null counts as empty.
func decodeEach(s *stream, opening jsontext.Kind, readMember func() error) error {
	token, err := s.ReadToken()
	if err != nil || token.Kind() == 'n' { // 'n' is the kind of null.
		return err
	}
	if token.Kind() != opening {
		return errNoList
	}
	for s.PeekKind() != '}' && s.PeekKind() != ']' {
		if err := readMember(); err != nil {
			return err
		}
	}
	_, err = s.ReadToken() // the closing bracket
	return err
}
