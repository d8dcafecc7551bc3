package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
)

func TestCheckAndTheProgramAgreeOnHelmValues(t *testing.T) {
	t.Parallel()
	for values, says := range map[string]string{
		"{enabled: no}":                       "cluster.addons.app.values.enabled: Helm reads a bare no as a boolean",
		"{list: [{tls: On}]}":                 "values.list[0].tls: Helm reads a bare On",
		"{cookie: {secure: 'true'}}":          "values.cookie.secure: Pulumi takes text under this key",
		"{on: push}":                          "values.on: Helm reads this bare key",
		"{'on': push}":                        "",
		"{enabled: 'no', defaultMode: 0400}":  "",
		"{password: {secure: 'v1:abc:defg'}}": "",
	} {
		text := cleanSpelling + "    addons:\n      app: {chart: ./app, values: " + values + "}\n"
		_, offline := readSpelling(text)
		for _, err := range []error{offline, config.CheckText([]byte(text))} {
			if says == "" {
				assert.NoError(t, err, values)
			} else {
				assert.ErrorContains(t, err, says, values)
			}
		}
	}
}

func TestTheProgramSeesWhatPulumiHidesFromIt(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"vlan: 10", "vlan: 010", "leading zero"},
		{"vlan: 10", "vlan: 0o12", "leading zero"},
		{`"2024-01-01"`, "1.0", "put it in quotes"},
		{"  k3s:networks:", "  networks: {}\n  k3s:networks:", "is given twice"},
	} {
		assert.ErrorContains(t, config.CheckText([]byte(respell(t, c[0], c[1]))), c[2])
	}
	assert.NoError(t, config.CheckText([]byte(respell(t, "4GiB", "{secure: v1:x}"))), "the program can decrypt it")
}

func TestASecretThatWasTypedUnderSecureIsNamedButNotShown(t *testing.T) {
	t.Parallel()
	_, err := readSpelling(cleanSpelling + "    serverToken: {secure: hunter2}\n")
	assert.ErrorContains(t, err, "cluster.serverToken: has plain text under `secure`")
	assert.NotContains(t, fmt.Sprint(err), "hunter2")
}

func TestAFileWithoutAWholeStackIsNeverPassed(t *testing.T) {
	t.Parallel()
	for text, says := range map[string]string{
		"config: {aws:region: eu-west-1}":                  "no config of this project",
		"config: {k3s:networks: {}, k8s:cluster: {}}":      `did you mean "k3s:cluster"`,
		"environment: [shared]":                            "imported from Pulumi ESC",
		"environment: [shared]\nconfig: {k3s:clustre: {}}": "unknown key",
	} {
		_, err := readSpelling(text)
		assert.ErrorContains(t, err, says, text)
	}
}

func TestAKubeconfigModeThatK3sCannotReadIsRefused(t *testing.T) {
	t.Parallel()
	for mode, valid := range map[string]bool{"644": true, `"0640"`: true, "rw": false, "999": false} {
		_, err := readSpelling(`config: {k3s:cluster: {config: {write-kubeconfig-mode: ` + mode + `}}}`)
		assert.Equal(t, valid, !strings.Contains(err.Error(), "write-kubeconfig-mode"), mode)
	}
}
