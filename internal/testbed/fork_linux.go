package testbed

import "syscall"

// diesWithParent covers a test binary that times out and runs no clean-up.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
