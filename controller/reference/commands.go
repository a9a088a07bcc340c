package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// commands returns the help of the root, and of every command below it.
func commands(root *cobra.Command) string {
	var index, sections strings.Builder
	for _, command := range below(root) {
		name := strings.TrimPrefix(command.CommandPath(), root.CommandPath()+" ")
		index.WriteString(row(linkTo(name, name), markdown(command.Short)))
		sections.WriteString("\n## " + name + "\n\n" + help(command))
	}
	return markdown(root.Long) + "\n\n" + header("Command", "Does") + index.String() + sections.String()
}

func below(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		all = append(all, command)
		all = append(all, below(command)...)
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
