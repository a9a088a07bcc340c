package scan

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Printer returns what prints a Result in a format: table, json or yaml.
func Printer(format string) (func(*Result, io.Writer) error, error) {
	switch format {
	case "table":
		return (*Result).printTable, nil
	case "json":
		return (*Result).printJSON, nil
	case "yaml":
		return (*Result).printYAML, nil
	}
	return nil, fmt.Errorf("the output format %q is not one of table, json and yaml", format)
}

func (r *Result) printJSON(out io.Writer) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	_, err := out.Write(text.PrintableJSON(data.Bytes()))
	return err
}

// printYAML goes by way of JSON, so that both have the same keys.
func (r *Result) printYAML(out io.Writer) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(tree); err != nil {
		return err
	}
	return encoder.Close()
}

// printTable prints a row for each device of r.resolved, which are the policies' resources, and then a section for each other finding.
func (r *Result) printTable(out io.Writer) error {
	buffered := bufio.NewWriter(out) // It keeps the first write error for Flush, so no other write is checked.
	// The columns have no minimum width, and three spaces between them.
	t := table{tabwriter.NewWriter(buffered, 0, 0, 3, ' ', 0)}
	switch {
	case len(r.resolved) == 0 && len(r.Refusals) == 0:
		t.row("No resources. Give DevicePolicy files with --policies.")
	case len(r.resolved) == 0:
		t.row("No resources.")
	default:
		t.row("RESOURCE", "DEVICE", "SHARES", "HEALTH", "NUMA", "HOST PATHS")
	}
	var notes, refusals []string
	for _, resource := range r.resolved {
		t.devices(&resource)
		notes = append(notes, notesOn(&resource)...)
	}
	for _, refusal := range r.Refusals {
		refusals = append(refusals, refusal.Reason)
	}
	t.section("Labels", pairs(r.Labels, "="))
	t.section("Notes", notes)
	t.section("Problems", pairs(r.Problems, ": "))
	t.section("Refused", refusals)
	if err := t.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// A table is text in columns, which is safe to show on a terminal.
type table struct{ *tabwriter.Writer }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		if cell == "" {
			cell = "-"
		}
		cells[i] = text.Printable(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func (t table) section(title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(t, "\n%s:\n", title)
	}
	for _, line := range lines {
		t.row("  " + line)
	}
}

func (t table) devices(resource *device.Resource) {
	if len(resource.Devices) == 0 {
		t.row(resource.Name, "<none>", "0", "", "", "")
	}
	for _, d := range resource.Devices {
		health := "healthy"
		if !d.Healthy() {
			health = "unhealthy"
		}
		numa := strings.Trim(fmt.Sprint(d.NUMA), "[]")
		t.row(resource.Name, d.ID, strconv.Itoa(d.Shares), health, numa, strings.Join(hostPaths(&d), ","))
	}
}

// notesOn returns why each of a resource's devices is unhealthy, and then its own notes.
func notesOn(resource *device.Resource) (notes []string) {
	for _, d := range resource.Devices {
		if !d.Healthy() {
			notes = append(notes, resource.Name+" "+d.ID+": "+d.Reason)
		}
	}
	for _, note := range resource.Notes {
		notes = append(notes, resource.Name+": "+note)
	}
	return notes
}

func pairs(m map[string]string, separator string) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		lines = append(lines, key+separator+m[key])
	}
	return lines
}
