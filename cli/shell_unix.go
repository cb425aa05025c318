//go:build unix

package cli

import (
	"context"
	"os/exec"
	"syscall"
)

// inShell gives the command a process group of its own. Ctrl-C then reaches
// only this process, which cancels the call before it stops the server.
func inShell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
