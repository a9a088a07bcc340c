// Record reads the demo's output, and writes its step with the replug as an animated picture of a terminal.
// The text is the demo's own. The pace is not: a line appears every half second.
package main

import (
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"strings"
)

const (
	// title starts the step that is recorded. The demo begins each step with an empty line and ==>.
	title   = "==> Unplug a running pod's device"
	columns = 104

	// In pixels.
	margin, lineHeight, columnWidth = 16, 19, 8
	// descent is the part of a line's height that is below the text's baseline.
	descent = 5

	millisecondsPerLine = 500
)

func main() {
	if err := record(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func record(demo io.Reader, picture io.Writer) error {
	output, err := io.ReadAll(demo)
	if err != nil {
		return err
	}
	_, rest, _ := strings.Cut(string(output), title)
	step, next, _ := strings.Cut(rest, "\n\n==> ")
	// After a step that failed, the demo goes straight to removing the cluster.
	if next == "" || strings.HasPrefix(next, "Remove the cluster") {
		return errors.New("the demo did not get past the replug")
	}
	_, err = io.WriteString(picture, draw(wrap(title+step)))
	return err
}

// wrap breaks lines at the last column, as a terminal does.
func wrap(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		rest := []rune(line)
		for len(rest) > columns {
			lines = append(lines, string(rest[:columns]))
			rest = rest[columns:]
		}
		lines = append(lines, string(rest))
	}
	return lines
}

// draw returns the lines as SVG. Each line has an animation that hides it until its turn, so a viewer that does not animate shows all lines
// at once.
func draw(lines []string) string {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="ui-monospace,Menlo,Consolas,monospace" font-size="13">
<style>@keyframes appear{from,to{opacity:0}} @media (prefers-reduced-motion:no-preference){text{animation-name:appear}}</style>
<rect width="100%%" height="100%%" rx="6" fill="#161b22"/>
`, 2*margin+columns*columnWidth, 2*margin+len(lines)*lineHeight)
	for i, line := range lines {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" fill="%s" style="animation-duration:%dms" xml:space="preserve">%s</text>`+"\n",
			margin, margin+(i+1)*lineHeight-descent, colorOf(line), i*millisecondsPerLine, html.EscapeString(line))
	}
	return svg.String() + "</svg>\n"
}

// colorOf picks a line's color by its first word: a step's title, the prompt of the user's shell, or that of a shell on the node.
func colorOf(line string) string {
	first, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch first {
	case "==>":
		return "#79c0ff"
	case "$":
		return "#7ee787"
	case "node#":
		return "#ffa657"
	default:
		return "#e6edf3"
	}
}
