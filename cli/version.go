package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

const modulePath = "github.com/callstead/callstead"

// version overrides what the Go toolchain recorded. A release sets it with
// -ldflags "-X github.com/callstead/callstead/cli.version=v1.2.3".
var version string

// build says which Callstead a program was built from.
type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func readBuild() build {
	info, _ := debug.ReadBuildInfo()
	return build{
		Version:  cmp.Or(version, moduleVersion(info), "(devel)"),
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}

// moduleVersion looks among the dependencies too: in an author's program the
// main module is theirs.
func moduleVersion(info *debug.BuildInfo) string {
	if info == nil {
		return ""
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path == modulePath {
			return cmp.Or(m.Replace, m).Version
		}
	}
	return ""
}

func (b build) String() string { return fmt.Sprintf("%s (%s, %s)", b.Version, b.Go, b.Platform) }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of Callstead",
		Example: a.examples("version", "version --json"),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.printJSON(readBuild())
			}
			_, err := fmt.Fprintln(a.stdout, "callstead", readBuild())
			return err
		},
	}
}
