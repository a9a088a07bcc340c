package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// commands returns the page about kubectl nodefit: a table of all subcommands, and then a section with the help of each.
func commands(root *cobra.Command) string {
	var index, sections strings.Builder
	for _, command := range descendants(root) {
		name := strings.TrimPrefix(command.CommandPath(), root.CommandPath()+" ")
		index.WriteString(row(linkTo(name, name), markdown(command.Short)))
		sections.WriteString("\n## " + name + "\n\n" + help(command))
	}
	return markdown(root.Long) + "\n\n" + header("Command", "Does") + index.String() + sections.String()
}

// descendants returns the subcommands of a command at every depth, each followed by its own.
func descendants(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		all = append(all, command)
		all = append(all, descendants(command)...)
	}
	return all
}

func help(command *cobra.Command) string {
	description := command.Long
	if description == "" {
		description = command.Short + "."
	}
	usage := command.UseLine() + "\n" + command.LocalNonPersistentFlags().FlagUsages()
	if command.Example != "" {
		usage += "\nExamples:\n" + command.Example + "\n"
	}
	return markdown(description) + "\n\n```\n" + usage + "```\n"
}
