package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Problem is one thing wrong with a stack, and what to do about it.
type Problem struct {
	// Path is the key, as `pulumi config set --path` takes it.
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Problems is an error that lists everything wrong at once.
type Problems []Problem

// Add notes a problem, unless the same one is there already.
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

// covers says whether a problem was found at path, or at a key that holds it.
func (p Problems) covers(path string) bool {
	return slices.ContainsFunc(p, func(found Problem) bool {
		rest, inside := strings.CutPrefix(path, found.Path)
		return inside && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// below says whether a problem was found inside path, at a key with one of these endings.
func (p Problems) below(path string, endings ...string) bool {
	return slices.ContainsFunc(p, func(found Problem) bool {
		return strings.HasPrefix(found.Path, path) &&
			slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(found.Path, ending) })
	})
}

// child is the path of a key inside path.
func child(path, key string) string {
	switch {
	case strings.ContainsAny(key, ".[]\" \n") || key == "":
		return fmt.Sprintf("%s[%q]", path, key)
	case path == "":
		return key
	}
	return path + "." + key
}

func item(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }

// nearest is the choice that word most likely misspells, if any.
func nearest(word string, choices []string) (string, bool) {
	best, least := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		a, b := strings.ToLower(word), strings.ToLower(choice)
		distance := levenshtein.Distance(a, b, nil)
		if len(a) >= 3 && strings.Contains(b, a) || len(b) >= 3 && strings.Contains(a, b) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best, best != ""
}

// Suggest is the remedy for a word that is none of the choices.
func Suggest(word string, choices []string) string {
	if choice, found := nearest(word, choices); found {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	if len(choices) == 0 || len(choices) > 30 {
		return "remove it or check its spelling"
	}
	return "use one of " + strings.Join(choices, ", ")
}
