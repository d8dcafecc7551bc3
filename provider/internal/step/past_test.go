package step

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAComponentRecallsOnlyItsOwnChildren(t *testing.T) {
	t.Parallel()
	const urn, cluster = "urn:pulumi:s::p::", "proxk3s:index:K3sCluster"
	kind := Kind[int, None, None]{Name: "Turn"}
	want := func(value any) map[string]any { return map[string]any{"want": value} }
	state := State{
		urn + cluster + "::home":                                              {},
		urn + cluster + "::home-2":                                            {},
		urn + cluster + "$proxk3s:index:Turn::home-a":                         {want(1)},
		urn + "my:index:Site$" + cluster + "$proxk3s:index:Turn::home-nested": {want(2)},
		urn + cluster + "$proxk3s:index:Turn::home-2-a":                       {want(3)},
		urn + cluster + "$proxk3s:index:Member::home-b":                       {want(4)},
		urn + "proxk3s:index:Machine$proxk3s:index:Turn::home-c":              {want(5)},
		urn + cluster + "$proxk3s:index:Turn::newer-a":                        {want("text")},
	}
	past := state.Of(cluster, "home")
	assert.Equal(t, map[string]*Record[int, None]{"a": {Want: 1}, "nested": {Want: 2}}, kind.All(past))
	assert.Nil(t, kind.Last(past, "b"))
	assert.NoError(t, past.Err())
	assert.Equal(t, map[string]*Record[int, None]{"a": {Want: 3}}, kind.All(state.Of(cluster, "home-2")))

	newer := state.Of(cluster, "newer")
	kind.All(newer)
	assert.ErrorContains(t, newer.Err(), "was it written by a newer proxk3s?")
}
