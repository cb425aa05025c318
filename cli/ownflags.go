package cli

import (
	"flag"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// adoptFlags gives every command the flags that the program defined for itself.
func adoptFlags(root *cobra.Command, own *flag.FlagSet) *cobra.Command {
	own.VisitAll(func(f *flag.Flag) {
		if cmd := takerOf(root, f.Name); cmd != nil {
			// Cobra would let the command's flag win, and the program's would never be set.
			panic(fmt.Sprintf("cli: the program defines the flag --%s, which %q has already: give it another name", f.Name, cmd.CommandPath()))
		}
		adopted := pflag.PFlagFromGoFlag(f)
		adopted.Shorthand = "" // those letters are the commands'
		root.PersistentFlags().AddFlag(adopted)
	})
	return root
}

// takerOf returns a command that has a flag of that name, or nil.
func takerOf(cmd *cobra.Command, name string) *cobra.Command {
	addedLater := name == "json" || name == "help" || name == "version"
	if addedLater || cmd.Flags().Lookup(name) != nil || cmd.PersistentFlags().Lookup(name) != nil {
		return cmd
	}
	for _, sub := range cmd.Commands() {
		if taker := takerOf(sub, name); taker != nil {
			return taker
		}
	}
	return nil
}
