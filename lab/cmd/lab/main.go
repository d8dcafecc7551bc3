// Command lab runs proxk3s in an offline lab.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

const usage = `Usage:
  lab run [flags] -- CMD...   run a command in a fresh lab, with the stack "lab" selected
  lab demo [flags]            bring a cluster up, show it working, and remove it
  lab prepare [flags]         only install and compile what the lab needs

Environment:
  LAB_PVE_VERSION     the default of -pve
  LAB_PLUGINS         a directory of real Pulumi plugins, to use instead of stand-ins
  LAB_K3S             a directory of real K3s releases, one for each version, to serve instead of the stand-in
  LAB_REQUEST_LOG     a file to which each Proxmox API request is appended, as a JSON line
  LAB_API_SCHEMAS     a directory of Proxmox's API schemas, which requests must then fit
  PROXK3S_LAB_CACHE   where tools are installed

Flags:
`

func main() { os.Exit(realMain(os.Args[1:])) }

func realMain(args []string) int {
	var options lab.Options
	flags := flag.NewFlagSet("lab", flag.ExitOnError)
	flags.StringVar(&options.PVEVersion, "pve", "", "the `version` of Proxmox VE to simulate: 8.4 or 9.1 (default 9.1)")
	flags.BoolVar(&options.FromSource, "from-source", false,
		"let Pulumi compile the program and its plugin, as it does for users")
	flags.BoolVar(&options.Bare, "bare", false,
		"leave out the product and its stack; see $LAB_API_TOKEN and $LAB_CA_CERT")
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	_ = flags.Parse(args) // it exits on error
	verb := flags.Arg(0)
	if verb != "" {
		_ = flags.Parse(flags.Args()[1:])
	}
	command := flags.Args()

	ctx := untilSignal()
	var err error
	switch {
	case verb == "run" && len(command) > 0:
		err = inLab(ctx, options, func(l *lab.Lab) error { return run(ctx, l, command) })
	case verb == "demo" && len(command) == 0 && !options.Bare:
		options.FromSource = true
		err = inLab(ctx, options, func(l *lab.Lab) error { return demo(ctx, l) })
	case verb == "prepare" && len(command) == 0:
		err = lab.Prepare(ctx, options)
	default:
		flags.Usage()
		return 2
	}

	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return 0
}

// exitCode ends the program silently.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func killedBy(s syscall.Signal) exitCode { return exitCode(128 + s) }

// untilSignal returns a context that the first signal cancels. Neither later signals nor a closed pipe can
// interrupt the cleanup.
func untilSignal() context.Context {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() { cancel(killedBy((<-signals).(syscall.Signal))) }()
	return ctx
}

func inLab(ctx context.Context, options lab.Options, use func(*lab.Lab) error) error {
	l, err := lab.Start(ctx, options)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, l.Banner())
	err = use(l)
	for _, violation := range l.PVE.Violations() {
		fmt.Fprintln(os.Stderr, "lab: a request did not fit Proxmox's schema:", violation)
	}
	if closeErr := l.Close(); closeErr != nil {
		fmt.Fprintln(os.Stderr, "lab: cleaning up:", closeErr)
		return errors.Join(err, exitCode(1))
	}
	return err
}

// run runs a command on this process's terminal.
func run(ctx context.Context, l *lab.Lab, command []string) error {
	cmd := l.Command(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// SIGTERM, unlike SIGKILL, gives the command a moment to restore the terminal.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return killedBy(status.Signal())
		}
		return exitCode(exit.ExitCode())
	}
	return err
}
