package pve

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Params are the parameters of a request, the options of a VM, or the parts of one option.
type Params map[string]string

const masked = "**********"

func (p Params) has(key string) bool {
	_, ok := p[key]
	return ok
}

func (p Params) flag(key string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(p[key]))
}

func (p Params) number(key string, fallback int) int {
	if n, err := strconv.Atoi(p[key]); err == nil {
		return n
	}
	return fallback
}

func (p Params) keys() []string { return slices.Sorted(maps.Keys(p)) }

func (p Params) without(keys ...string) Params {
	rest := maps.Clone(p)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// parseProperties reads "value,key=value,…", where the bare value belongs to defaultKey.
func parseProperties(text, defaultKey string) Params {
	p := Params{}
	for part := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(part, "="); ok {
			p[key] = value
		} else if strings.TrimSpace(part) != "" {
			p[defaultKey] = part
		}
	}
	return p
}

// print writes properties in Proxmox's order: the head, then the rest by key.
func (p Params) print(head string) string {
	parts := []string{head}
	for _, key := range p.keys() {
		parts = append(parts, key+"="+p[key])
	}
	return strings.Join(parts, ",")
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

// family is an option's name without its index: "net" for net0.
func family(key string) string { return strings.TrimRight(key, "0123456789") }

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

const (
	mib       = 1 << 20
	gib       = 1 << 30
	sizeUnits = "KMGT"
)

func parseSize(text string) (int64, bool) {
	scale := 1
	for i, unit := range sizeUnits {
		if number, ok := strings.CutSuffix(text, string(unit)); ok {
			text, scale = number, 1<<(10*(i+1))
			break
		}
	}
	n, err := strconv.ParseFloat(text, 64)
	return int64(n * float64(scale)), err == nil && n >= 0
}

// formatSize uses the largest unit that leaves no fraction.
func formatSize(size int64) string {
	suffix := ""
	for _, unit := range sizeUnits {
		if size%1024 != 0 {
			break
		}
		size, suffix = size/1024, string(unit)
	}
	return fmt.Sprint(size, suffix)
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func newUUID() string {
	b := randomBytes(16)
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
