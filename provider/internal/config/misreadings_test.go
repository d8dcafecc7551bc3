package config_test

import (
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
		{`"2024-01-01"`, "1.0", "put it in quotes"},
		{"  k3s:networks:", "  networks: {}\n  k3s:networks:", "is given twice"},
	} {
		assert.ErrorContains(t, config.CheckText([]byte(respell(t, c[0], c[1]))), c[2])
	}
	assert.NoError(t, config.CheckText([]byte(respell(t, "4GiB", "{secure: v1:x}"))), "the program can decrypt it")
}

func TestAFileWithoutAWholeStackIsNeverPassed(t *testing.T) {
	t.Parallel()
	for text, says := range map[string]string{
		"config: {aws:region: eu-west-1}":                  "no config of this project",
		"environment: [shared]":                            "imported from Pulumi ESC",
		"environment: [shared]\nconfig: {k3s:clustre: {}}": "unknown key",
	} {
		_, err := readSpelling(text)
		assert.ErrorContains(t, err, says, text)
	}
}
