package pve_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

var rolePrivileges = regexp.MustCompile(`^pveum role (?:add|modify) (\S+) .*--privs "(.*)"$`)

// effects makes commands comparable, however a role's privileges are spread over them.
func effects(commands []string) (all []string) {
	for _, command := range commands {
		if role := rolePrivileges.FindStringSubmatch(command); role != nil {
			for _, privilege := range strings.Fields(role[2]) {
				all = append(all, role[1]+" "+privilege)
			}
		} else if strings.HasPrefix(command, "pve") {
			all = append(all, command)
		}
	}
	return all
}

func TestTheGuideGrantsWhatTheCodeAsksFor(t *testing.T) {
	guide, err := os.ReadFile("../../../../../docs/proxmox.md")
	require.NoError(t, err)
	for major, other := range map[int]int{8: 9, 9: 8} {
		otherBlock := regexp.MustCompile(fmt.Sprintf("(?s)On Proxmox VE %d:\\s+```sh.*?```", other))
		documented := strings.Split(otherBlock.ReplaceAllString(string(guide), ""), "\n")
		require.ElementsMatch(t,
			effects(slices.Concat(pve.SetupCommands(major, ""),
				pve.Mappings.Commands(pve.User))), effects(documented))
	}
}
