package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one thing wrong with a stack, and what to do about it.
type Problem struct {
	// Path is the key, as `pulumi config set --path` takes it.
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Problems is an error that lists everything wrong at once.
type Problems []Problem

// Add adds a problem, unless the same one is there already.
func (p *Problems) Add(path, format string, args ...any) {
	problem := Problem{Path: path, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(*p, problem) {
		*p = append(*p, problem)
	}
}

// Err is nil when there is no problem.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

// Error gives the number of problems, and then one line for each.
func (p Problems) Error() string {
	var text strings.Builder
	if len(p) == 1 {
		text.WriteString("1 problem:")
	} else {
		fmt.Fprintf(&text, "%d problems:", len(p))
	}
	for _, problem := range p {
		fmt.Fprintf(&text, "\n  %s: %s", problem.Path, problem.Message)
	}
	return text.String()
}
