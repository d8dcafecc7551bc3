package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMemberIsKnownByNameAndAddress(t *testing.T) {
	t.Parallel()
	var server Host
	server.Name, server.IP = "home-server-1", "10.0.0.5"
	here := []string{"https://10.0.0.5:2380"}

	assert.True(t, etcdMember{"home-server-1-0a1b2c3d", here}.is(server))
	for _, other := range []etcdMember{
		{"", here},
		{"spare-0a1b2c3d", here},
		{"home-server-1-new-0a1b2c3d", here},
		{"home-server-1-0a1b2c3d", []string{"https://110.0.0.5:2380"}},
	} {
		assert.False(t, other.is(server), other)
	}
}
