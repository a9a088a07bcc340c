package main

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var commentSign = regexp.MustCompile(`(?m)^# ?`)

// valuesTables turns a chart's values.yaml into tables. Each top-level key that holds a mapping, such as plugin, is a group with its own
// table. The other keys, such as logLevel, share the first table. A key's meaning is the YAML comment above it.
func valuesTables(file []byte) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(file, &document); err != nil {
		return "", err
	}
	if len(document.Content) == 0 {
		return "", errors.New("it is empty")
	}
	var firstTable, groups strings.Builder
	columns := header("Value", "Default", "Meaning")
	pairs := document.Content[0].Content // A mapping's content alternates between keys and values.
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		var err error
		if value.Kind == yaml.MappingNode && len(value.Content) > 0 {
			groups.WriteString("\n## " + key.Value + "\n\n")
			if comment := commentOf(key); comment != "" {
				groups.WriteString(comment + "\n\n")
			}
			groups.WriteString(columns)
			err = writeValues(&groups, key.Value+".", value.Content)
		} else {
			err = writeValues(&firstTable, "", pairs[i:i+2]) // That is just this key and its value.
		}
		if err != nil {
			return "", err
		}
	}
	return columns + firstTable.String() + groups.String(), nil
}

// writeValues writes a row for each key and value in pairs, with prefix before the key. A mapping in which any key has a comment gets a row
// with no default, and then a row for each of its keys.
func writeValues(table *strings.Builder, prefix string, pairs []*yaml.Node) error {
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		if hasComments(value) {
			table.WriteString(row(quoted(prefix+key.Value), "", commentOf(key)))
			if err := writeValues(table, prefix+key.Value+".", value.Content); err != nil {
				return err
			}
			continue
		}
		var decoded any
		if err := value.Decode(&decoded); err != nil {
			return err
		}
		data, err := json.Marshal(decoded)
		if err != nil {
			return err
		}
		table.WriteString(row(quoted(prefix+key.Value), quotedJSON(data), commentOf(key)))
	}
	return nil
}

func hasComments(value *yaml.Node) bool {
	for _, child := range value.Content {
		if child.HeadComment != "" {
			return true
		}
	}
	return false
}

func commentOf(key *yaml.Node) string {
	return markdown(commentSign.ReplaceAllString(key.HeadComment, ""))
}
