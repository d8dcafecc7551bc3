// Command bench measures proxk3s in the lab, and compares each kind of work with a baseline. docs/performance.md
// describes the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

var verbose = flag.Bool("v", false, "show what each command prints, with the time of each line of Pulumi's")

type bench struct {
	runs int
	// playbook is a checkout of k3s-ansible. installer is K3s's install.sh, which the playbook needs in an air gap.
	playbook, installer string
	prebuilt            bool
}

// suite is a group of comparisons that share their labs.
type suite struct {
	name string
	run  func(context.Context) ([]comparison, error)
}

func main() {
	var b bench
	flag.IntVar(&b.runs, "runs", 3, "how often each side runs")
	flag.StringVar(&b.playbook, "playbook", os.Getenv("K3S_ANSIBLE"),
		"a checkout of k3s-io/k3s-ansible, by its absolute `path` (default $K3S_ANSIBLE)")
	flag.StringVar(&b.installer, "installer", os.Getenv("K3S_INSTALLER"),
		"K3s's install.sh, by its absolute `path` (default $K3S_INSTALLER)")
	flag.BoolVar(&b.prebuilt, "prebuilt", false, "run executables, where Pulumi would run a checkout")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b bench) run(ctx context.Context, chosen []string) error {
	suites := []suite{
		{"floor", b.againstFloor}, {"playbook", b.againstPlaybook}, {"grow", b.growing}, {"preview", b.previewing},
	}
	var names []string
	for _, each := range suites {
		names = append(names, each.name)
	}
	if b.runs < 1 || slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
		return fmt.Errorf("give -runs of 1 or more, and any of these to measure: %s", strings.Join(names, ", "))
	}
	err := b.inLab(ctx, func(s stack) error {
		_, err := fmt.Printf("%s\n%d cores; medians of %d runs, with the least and the most\n", s.Banner(),
			runtime.NumCPU(), b.runs)
		return err
	})
	for _, each := range suites {
		if err != nil || len(chosen) > 0 && !slices.Contains(chosen, each.name) {
			continue
		}
		var results []comparison
		results, err = each.run(ctx)
		for _, result := range results {
			fmt.Printf("\n%s", result)
		}
	}
	return err
}

// inLab starts a new lab for each call, so that one side's guests do not slow down the other side.
func (b bench) inLab(ctx context.Context, use func(stack) error) error {
	l, err := lab.Start(ctx, lab.Options{FromSource: !b.prebuilt})
	if err != nil {
		return err
	}
	defer l.Close()
	return use(stack{Lab: l})
}
