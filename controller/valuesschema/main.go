// Command valuesschema writes the schemas of controller.config and plugin.config, from the Go types that the programs
// decode them into. It replaces the last two definitions in the chart's values.schema.json, and leaves the other lines alone.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "valuesschema:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("give the path of values.schema.json")
	}
	old, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	// The two generated definitions end the file. Keep all that comes before the first, and write the rest anew.
	const indent = "    "
	kept, _, found := bytes.Cut(old, []byte("\n"+indent+`"controllerConfig":`))
	if !found {
		return fmt.Errorf("%s has no definition controllerConfig", args[0])
	}
	controller, controllerErr := definition(reflect.TypeFor[config.Config](), indent)
	plugin, pluginErr := definition(reflect.TypeFor[discovery.Config](), indent)
	if err := errors.Join(controllerErr, pluginErr); err != nil {
		return err
	}
	const format = `%s
    "controllerConfig": %s,
    "pluginConfig": %s
  }
}
`
	return os.WriteFile(args[0], fmt.Appendf(nil, format, kept, controller, plugin), 0o644)
}

// definition returns the schema of a config file as JSON.
func definition(t reflect.Type, indent string) ([]byte, error) {
	s, err := schemaOf(t)
	if err != nil {
		return nil, err
	}
	s.Type = []string{"object"}
	s.Description = "Generated from " + t.String() + " by make generate. Do not edit."
	data, err := json.MarshalIndent(s, indent, "  ")
	if err != nil {
		return nil, err
	}
	return innermost.ReplaceAllFunc(data, oneLine), nil
}

// innermost matches an object that contains no object, or a list of scalars. Each match is written on one line.
var innermost = regexp.MustCompile(`\{[^{}]*\}|\[[^][{}]*\]`)

func oneLine(text []byte) []byte { return bytes.Join(bytes.Fields(text), []byte(" ")) }

// A schema is a JSON Schema that accepts whatever [yamlfile.Document.Decode] accepts for a Go type. It checks only the shape of the values.
// The programs check what the values mean.
type schema struct {
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// AdditionalProperties is false, or a schema.
	AdditionalProperties any `json:"additionalProperties,omitempty"`
}

func schemaOf(t reflect.Type) (*schema, error) {
	switch t {
	case reflect.TypeFor[yamlfile.Ignored]():
		return &schema{}, nil
	case reflect.TypeFor[config.Duration](), reflect.TypeFor[discovery.Duration]():
		// The pattern checks a string, and the bounds make 0 the only integer, since any other duration needs a unit.
		return &schema{Type: orNull("string", "integer"), Pattern: `^[-+]?(0|([0-9.]+([nuµμm]?s|[mh]))+)$`, Minimum: new(0), Maximum: new(0)}, nil
	case reflect.TypeFor[config.Level]():
		return &schema{Type: orNull("string")}, nil
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil, fmt.Errorf("%s decodes itself, so schemaOf needs a case for it", t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Bool:
		return &schema{Type: orNull("boolean")}, nil
	case reflect.Int:
		return &schema{Type: orNull("integer")}, nil
	case reflect.String: // The programs read any scalar as text.
		return &schema{Type: orNull("string", "number", "boolean")}, nil
	case reflect.Slice:
		items, err := schemaOf(t.Elem())
		return &schema{Type: orNull("array"), Items: items}, err
	case reflect.Map:
		values, err := schemaOf(t.Elem())
		return &schema{Type: orNull("object"), AdditionalProperties: values}, err
	case reflect.Struct:
		return schemaOfStruct(t)
	default:
		return nil, fmt.Errorf("schemaOf needs a case for %s", t)
	}
}

func schemaOfStruct(t reflect.Type) (*schema, error) {
	properties := map[string]*schema{}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		property, err := schemaOf(field.Type)
		if err != nil {
			return nil, err
		}
		properties[name] = property
	}
	return &schema{Type: orNull("object"), Properties: properties, AdditionalProperties: false}, nil
}

// orNull adds null to a list of JSON types. Any setting may be null, and then keeps its default.
func orNull(names ...string) []string { return append(names, "null") }
