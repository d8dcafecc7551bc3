package plugins_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

const (
	randomID       = "random:index/randomId:RandomId"
	randomPassword = "random:index/randomPassword:RandomPassword"
)

func TestRandom(t *testing.T) {
	t.Parallel()
	id := &declaration{Type: randomID, Name: "id", Properties: object{"byteLength": 4, "prefix": "x-"}}
	password := &declaration{Type: randomPassword, Name: "password", Properties: object{
		"length": 80, "special": false, "upper": false, "keepers": object{"id": output("id.hex")},
	}}
	s := newStack(t, id, password)
	s.up()

	first := s.state()
	assert.Regexp(t, `^x-[0-9a-f]{8}$`, first["id"].Outputs["hex"])
	result := reveal(t, first["password"].Outputs["result"]).(string)
	require.Regexp(t, `^[0-9a-z]{80}$`, result)
	hash := reveal(t, first["password"].Outputs["bcryptHash"]).(string)
	assert.NoError(t, bcrypt.CompareHashAndPassword([]byte(hash), []byte(result[:72])))

	s.refresh()
	assert.Equal(t, first, s.state())

	password.Properties["lower"] = true // the default
	assert.Empty(t, s.plan())
	id.Properties["byteLength"] = 5 // which makes the keeper unknown
	assert.ElementsMatch(t, []string{
		"create-replacement id", "delete-replaced id", "create-replacement password", "delete-replaced password",
	}, s.plan())

	password.Properties["minNumeric"] = 81
	assert.Contains(t, s.fail("preview"), "must be at least")
}

func TestStandInsRefuseWhatTheyDoNotModel(t *testing.T) {
	t.Parallel()
	s := newStack(t).standInsOnly()
	for want, d := range map[string]declaration{
		"does not model random:index/randomPet:RandomPet": {Type: "random:index/randomPet:RandomPet"},
		"does not model the property 'number'":            {Type: randomPassword, Properties: object{"number": true}},
		"does not model command:remote:CopyFile":          {Type: "command:remote:CopyFile"},
	} {
		d.Name = "odd"
		s.resources = []*declaration{&d}
		assert.Contains(t, s.fail("preview"), want)
	}
}
