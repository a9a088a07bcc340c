package fleet

import (
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// decodePage decodes a page of a list in JSON, one item at a time. client-go's pager decodes a whole page at once, which for a
// page of NodeFeatures takes tens of megabytes.
func decodePage[O any](s *stream, visit func(*O, *DecodeError)) (position metav1.ListMeta, err error) {
	err = decodeEach(s, '{', func() error {
		field, err := s.ReadToken()
		if err != nil {
			return err
		}
		switch field.String() {
		case "metadata":
			return jsonv2.UnmarshalDecode(s.Decoder, &position)
		case "items":
			return decodeEach(s, '[', func() error { return decodeItem(s, visit) })
		default:
			return s.SkipValue()
		}
	})
	if err == nil && position.ResourceVersion == "" {
		err = errNoList
	}
	return position, err
}

// decodeItem visits the next object, or as much of it as fits its type.
func decodeItem[O any](s *stream, visit func(*O, *DecodeError)) error {
	item := new(O)
	var fault *DecodeError
	data, err := s.next(item)
	if err != nil && len(data) > 0 {
		item, fault, err = decodeFaulty[O](s.resource, data)
	}
	if err != nil {
		return err
	}
	visit(item, fault)
	return nil
}

// decodeEach calls next for each member of an object or array, which may be null.
func decodeEach(s *stream, opening jsontext.Kind, next func() error) error {
	token, err := s.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != opening {
		return errNoList
	}
	for s.PeekKind() != '}' && s.PeekKind() != ']' {
		if err := next(); err != nil {
			return err
		}
	}
	_, err = s.ReadToken()
	return err
}
