package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/controller/internal/salvage"
)

// DecodeError names a value that the API server has accepted and that cannot be decoded, such as a timestamp in lower case.
type DecodeError struct {
	// Object is <name> or <namespace>/<name>.
	Resource, Object string
	policy.FieldError
}

func (f DecodeError) Error() string {
	return fmt.Sprintf("%s %s: %v", f.Resource, f.Object, f.FieldError)
}

// InStatus reports whether the fault is in the object's status, which means that its spec is sound.
func (f DecodeError) InStatus() bool { return strings.HasPrefix(f.Field, "status") }

// stream decodes the JSON values in an API server's answer, one after another, straight into their Go types. It also keeps the text of the
// current value, so that an object that does not fit its type can be decoded again by [decodeFaulty].
//
// To see that text, the stream sits between its Decoder and the body: the Decoder reads through [stream.Read].
type stream struct {
	*jsontext.Decoder
	resource string // such as "nodefeatures", for a DecodeError
	body     io.Reader
	// readErr is the last error of body.
	readErr error
	// pending is the text that the Decoder has read from body, and that takeDecodedText has not returned yet. pendingStart is the position
	// of its first byte in the body.
	pending      bytes.Buffer
	pendingStart int64
}

func newStream(resource string, body io.Reader) *stream {
	s := &stream{resource: resource, body: body}
	s.Decoder = jsontext.NewDecoder(s, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return s
}

// Read supplies the Decoder with the body, and keeps a copy in pending.
func (s *stream) Read(p []byte) (n int, err error) {
	n, s.readErr = s.body.Read(p)
	s.pending.Write(p[:n])
	return n, s.readErr
}

// next decodes one value, and returns its text, which is valid until the next call. If the text is empty, the stream itself has failed. An
// error with text means that the value did not fit its type, and the stream can go on.
func (s *stream) next(into any) (value []byte, err error) {
	s.takeDecodedText() // Discard what came before this value.
	depth := s.StackDepth()
	err = jsonv2.UnmarshalDecode(s.Decoder, into)
	for s.StackDepth() > depth { // After an error the Decoder may be inside the value, so skip to its end.
		if _, err := s.ReadToken(); err != nil {
			return nil, s.cause(err)
		}
	}
	value = bytes.TrimLeft(s.takeDecodedText(), ", \t\r\n") // In a list, the text starts with the comma after the previous item.
	if len(value) == 0 {
		return nil, s.cause(err)
	}
	return value, err
}

// cause returns the body's own error if there is one, in place of the Decoder's err. client-go recognizes the usual ends of a watch, such
// as io.EOF, only if the error is not wrapped.
func (s *stream) cause(err error) error {
	if s.readErr != nil {
		return s.readErr
	}
	return err
}

// takeDecodedText returns the text that has been decoded since the last call.
func (s *stream) takeDecodedText() []byte {
	n := s.InputOffset() - s.pendingStart
	s.pendingStart += n
	return s.pending.Next(int(n))
}

// decodeFaulty decodes the text of an object without the values that do not fit the type O. The DecodeError names the first such value,
// and is nil if there is none outside the metadata.
func decodeFaulty[O any](resource string, data []byte) (*O, *DecodeError, error) {
	var content map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&content); err != nil {
		return nil, nil, err
	}
	identity := unstructured.Unstructured{Object: content}
	name := path.Join(identity.GetNamespace(), identity.GetName())

	object, fault, err := salvage.Decode[O](content)
	if err != nil || fault == nil {
		return object, nil, err
	}
	return object, &DecodeError{resource, name, *fault}, nil
}
