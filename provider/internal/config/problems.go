package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// CollectProblems appends err to problems and returns nil if err is a spec.Problems. It returns any other error
// unchanged.
func CollectProblems(problems *spec.Problems, err error) error {
	listed, is := errors.AsType[spec.Problems](err)
	if !is {
		return err
	}
	*problems = append(*problems, listed...)
	return nil
}

// hasProblemAt says whether there is a problem at path, or at one of its parent keys.
func hasProblemAt(p spec.Problems, path string) bool {
	return slices.ContainsFunc(p, func(found spec.Problem) bool {
		rest, inside := strings.CutPrefix(path, found.Path)
		return inside && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// hasProblemInside says whether there is a problem inside path, at a key with one of these endings.
func hasProblemInside(p spec.Problems, path string, endings ...string) bool {
	return slices.ContainsFunc(p, func(found spec.Problem) bool {
		return strings.HasPrefix(found.Path, path) &&
			slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(found.Path, ending) })
	})
}

// KeyPath is the path of a key inside path.
func KeyPath(path, key string) string {
	switch {
	case strings.ContainsAny(key, ".[]\" \n") || key == "":
		return fmt.Sprintf("%s[%q]", path, key)
	case path == "":
		return key
	}
	return path + "." + key
}

// ItemPath is the path of an item in the list at path.
func ItemPath(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }

// nearest returns the choice that word is most likely a misspelling of, if there is one.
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
