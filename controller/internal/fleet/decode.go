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

// stream decodes JSON values in one step each, and can still show the text of a value that did not fit its type.
type stream struct {
	*jsontext.Decoder
	resource string
	body     io.Reader
	// readErr is the last error of body.
	readErr error
	// unread is the input from offset on: the decoder has read it, but consume has not returned it yet.
	unread bytes.Buffer
	offset int64
}

func newStream(resource string, body io.Reader) *stream {
	s := &stream{resource: resource, body: body}
	s.Decoder = jsontext.NewDecoder(s, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return s
}

// Read is for the decoder.
func (s *stream) Read(p []byte) (n int, err error) {
	n, s.readErr = s.body.Read(p)
	s.unread.Write(p[:n])
	return n, s.readErr
}

// next decodes a value, and returns its text, which is valid until the next call. The text is empty if the stream itself has
// failed. After any other error, the stream can go on.
func (s *stream) next(into any) (value []byte, err error) {
	s.consume()
	depth := s.StackDepth()
	err = jsonv2.UnmarshalDecode(s.Decoder, into)
	for s.StackDepth() > depth { // Decoding stops at the first fault.
		if _, err := s.ReadToken(); err != nil {
			return nil, s.cause(err)
		}
	}
	value = bytes.TrimLeft(s.consume(), ", \t\r\n")
	if len(value) == 0 {
		return nil, s.cause(err)
	}
	return value, err
}

// cause prefers the body's own error to the decoder's, since client-go knows a watch's usual ends only by the bare error.
func (s *stream) cause(err error) error {
	if s.readErr != nil {
		return s.readErr
	}
	return err
}

// consume returns the text that has been decoded since the last call.
func (s *stream) consume() []byte {
	n := s.InputOffset() - s.offset
	s.offset += n
	return s.unread.Next(int(n))
}

// decodeFaulty is [salvage.Decode] for the text of an object.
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
