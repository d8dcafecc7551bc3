package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheUsersKeyStandsInOnlyForALostLogin(t *testing.T) {
	o := adoptOptions{key: "mine"}
	key, _ := o.lostSecret("networks.lan.bastion.privateKey")
	assert.EqualValues(t, "mine", key)
	assert.Len(t, o.notes, 1)
	_, err := o.lostSecret("cluster.addons.app.secrets.privateKey")
	assert.ErrorContains(t, err, "run this on a terminal")
}
