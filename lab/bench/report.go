package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// timing is the duration of one run. For a run of proxk3s, it also has the duration of each phase.
type timing struct {
	total  time.Duration
	phases map[string]time.Duration
}

// side is one half of a comparison.
type side struct {
	name string
	runs []timing
}

func (s *side) add(run timing, err error) error {
	s.runs = append(s.runs, run)
	return err
}

func (s side) seconds(of func(timing) time.Duration) (least, median, most float64) {
	var all []float64
	for _, run := range s.runs {
		all = append(all, of(run).Seconds())
	}
	slices.Sort(all)
	return all[0], (all[(len(all)-1)/2] + all[len(all)/2]) / 2, all[len(all)-1]
}

// comparison is the ratio of the first side's median to the second's.
type comparison struct {
	work, target string
	sides        [2]*side
	// notes are results other than durations.
	notes []string
}

func (c comparison) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, c.work)
	var medians [2]float64
	for i, s := range c.sides {
		least, median, most := s.seconds(func(t timing) time.Duration { return t.total })
		medians[i] = median
		fmt.Fprintf(table, "  %s\t%5.1f s\t%.1f to %.1f\n", s.name, median, least, most)
		for _, p := range phases {
			if _, median, _ := s.seconds(func(t timing) time.Duration { return t.phases[p.name] }); median > 0 {
				fmt.Fprintf(table, "    %s\t%5.1f s\t\n", p.name, median)
			}
		}
	}
	fmt.Fprintf(table, "  ratio\t%5.2f\ttarget: %s\n", medians[0]/medians[1], c.target)
	for _, note := range c.notes {
		fmt.Fprintf(table, "  %s\n", note)
	}
	_ = table.Flush() // It writes to memory.
	return text.String()
}
