package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

const fewNodes, manyNodes = 20, 200

// previewing measures previews of clusters that do not exist yet, because no lab can hold 200 guests.
func (b bench) previewing(ctx context.Context) (results []comparison, err error) {
	err = b.inLab(ctx, func(s stack) error {
		err := errors.Join(s.warmUp(ctx),
			s.EditStack("lab", lab.Edits{
				"cluster.pools.server.count": len(servers), "cluster.pools.worker.firstAddress": "10.99.0.54",
			}))
		if err != nil {
			return err
		}
		// Pulumi serializes the whole state after each resource, even in a preview, which saves nothing. So measure
		// with and without that.
		for _, variable := range []string{"PULUMI_SKIP_CHECKPOINTS=false", "PULUMI_SKIP_CHECKPOINTS=true"} {
			result, err := b.comparePreviews(ctx, stack{s.Lab, variable})
			if err != nil {
				return err
			}
			results = append(results, result)
		}
		return nil
	})
	return results, err
}

func (b bench) comparePreviews(ctx context.Context, s stack) (comparison, error) {
	sides := map[int]*side{
		fewNodes:  {name: fmt.Sprint(fewNodes, " nodes")},
		manyNodes: {name: fmt.Sprint(manyNodes, " nodes")},
	}
	peak := 0
	for i := range 2 * b.runs {
		count := []int{fewNodes, manyNodes}[i%2]
		if err := s.EditStack("lab", lab.Edits{"cluster.pools.worker.count": count - len(servers)}); err != nil {
			return comparison{}, err
		}
		stop := s.watchMemory()
		err := sides[count].add(s.pulumi(ctx, preview...))
		peak = max(peak, stop())
		if err != nil {
			return comparison{}, err
		}
	}
	note := fmt.Sprintf("the program's memory peaks at %d MiB; target: under 300", peak/1024)
	return comparison{
		work: "Preview of a new cluster, with " + s.variable, target: "at most 10",
		sides: [2]*side{sides[manyNodes], sides[fewNodes]}, notes: []string{note},
	}, nil
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// watchMemory tracks the peak resident memory of the Pulumi program. stop returns it, in KiB.
func (s stack) watchMemory() (stop func() int) {
	result := make(chan int)
	go func() {
		for peak, process := 0, ""; ; {
			if process == "" {
				process = s.findProgram()
			}
			status, _ := os.ReadFile(filepath.Join(process, "status")) // The program may not be running.
			if match := highWaterMark.FindSubmatch(status); match != nil {
				peak, _ = strconv.Atoi(string(match[1]))
			}
			select {
			case result <- peak:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() int { return <-result }
}

// findProgram returns the Pulumi program's folder in /proc, or "".
func (s stack) findProgram() string {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		executable, _ := os.Readlink(process + "/exe")
		if dir, _ := os.Readlink(process + "/cwd"); dir == s.Dir && strings.HasSuffix(executable, "/program") {
			return process
		}
	}
	return ""
}
