// Package terminal tests the callstead command in a real terminal, by typing
// into tmux and reading its screen.
package terminal
