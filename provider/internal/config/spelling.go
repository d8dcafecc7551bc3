package config

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// byteOrderMark starts a value that Windows piped from a file.
const byteOrderMark = "\ufeff"

// Password drops what `pulumi config set < file` leaves around a password, which nobody means to type.
func Password(password spec.Secret) spec.Secret {
	return spec.Secret(strings.TrimRight(strings.TrimPrefix(string(password), byteOrderMark), "\r\n"))
}

// script undoes what saving on Windows does, which bash cannot run. Mixed line ends are taken to be meant.
func script(text string) string {
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return strings.TrimPrefix(text, byteOrderMark)
}

// PEMFile ends with the newline that OpenSSH insists on, and that `pulumi config set` removes.
func PEMFile[S ~string](text S) S {
	text = Trim(text)
	if text == "" || text == spec.Unknown {
		return text
	}
	return S(strings.ReplaceAll(string(text), "\r", "") + "\n")
}

// HostKey also takes the line that ssh-keyscan prints, which starts with the host.
func HostKey(text string) string {
	text = Trim(text)
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil && !strings.ContainsAny(text, "\r\n") {
		return Trim(string(ssh.MarshalAuthorizedKey(key)))
	}
	return text
}

func Trim[S ~string](text S) S {
	return S(strings.TrimSpace(strings.TrimPrefix(string(text), byteOrderMark)))
}

func Lower[S ~string](text S) S { return S(strings.ToLower(string(Trim(text)))) }

func onlyKey[V any](m map[string]V) string {
	if len(m) != 1 {
		return ""
	}
	return SortedKeys(m)[0]
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func MapItems[T any](items []T, change func(T) T) (changed []T) {
	for _, each := range items {
		changed = append(changed, change(each))
	}
	return changed
}

func MapValues[V any](m map[string]V, change func(V) V) map[string]V {
	changed := make(map[string]V, len(m))
	for key, value := range m {
		changed[key] = change(value)
	}
	return changed
}

// CanonicalIP gives an address or a network one spelling, and the word dhcp too.
func CanonicalIP(text string) string {
	text = Lower(text)
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.String()
	}
	return text
}

func withScheme[S ~string](text S, scheme string) S {
	if text == "" || text == spec.Unknown || strings.Contains(string(text), "://") {
		return text
	}
	return S(scheme+"://") + text
}
