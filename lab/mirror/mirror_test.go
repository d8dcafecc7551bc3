package mirror

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func get(m *Mirror, path string) (status int, body string) {
	response := httptest.NewRecorder()
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.RemoteAddr = "10.99.0.51:40000"
	m.ServeHTTP(response, request)
	return response.Code, response.Body.String()
}

func fetch(t *testing.T, m *Mirror, path string) string {
	t.Helper()
	status, body := get(m, path)
	require.Equal(t, http.StatusOK, status, path)
	return body
}

func TestCloudImagesChangeOnlyWhenPublished(t *testing.T) {
	m := New(nil)
	const dir, name = "/ubuntu/releases/noble/release/", "ubuntu-24.04-server-cloudimg-amd64.img"
	old := fetch(t, m, dir+name)
	require.Equal(t, old, fetch(t, m, dir+name))
	require.Contains(t, fetch(t, m, dir+"SHA256SUMS"), digest([]byte(old))+" *"+name+"\n")

	m.PublishImages()
	image := fetch(t, m, dir+name)
	require.NotEqual(t, old, image)
	require.Contains(t, fetch(t, m, dir+"SHA256SUMS"), digest([]byte(image))+" *"+name+"\n")
}

func TestK3sMatchesItsChecksumUnlessCorrupt(t *testing.T) {
	m := New([]byte("ELF"))
	const want = "ELF\nk3s-version:v1.34.3+k3s1\n"
	require.Equal(t, want, fetch(t, m, "/k3s/v1.34.3%2Bk3s1/k3s"))
	require.Equal(t, []Request{{netip.MustParseAddr("10.99.0.51"), "/k3s/v1.34.3+k3s1/k3s"}}, m.Requests())

	repair := m.Corrupt("/k3s/v1.34.3+k3s1/k3s")
	require.NotEqual(t, want, fetch(t, m, "/k3s/v1.34.3%2Bk3s1/k3s"))
	require.Contains(t, fetch(t, m, "/k3s/v1.34.3+k3s1/sha256sum-amd64.txt"), digest([]byte(want))+"  k3s\n")
	repair()
	require.Equal(t, want, fetch(t, m, "/k3s/v1.34.3+k3s1/k3s"))
}

func TestOnlyWhatUpstreamHasExists(t *testing.T) {
	for path, want := range map[string]int{
		"/k3s/v1.35.49+k3s2/k3s-airgap-images-amd64.tar.zst": http.StatusOK,
		"/k3s/v1.35.50+k3s1/k3s":                             http.StatusNotFound,
		"/k3s/v1.35.1/k3s":                                   http.StatusNotFound,
		"/k3s/v1.35.1%20k3s1/k3s":                            http.StatusNotFound,
		"/ubuntu/releases/resolute/release/ubuntu-26.04-server-cloudimg-amd64.img": http.StatusOK,
		"/ubuntu/releases/jammy/release/ubuntu-24.04-server-cloudimg-amd64.img":    http.StatusNotFound,
		"/ubuntu/releases/focal/release/SHA256SUMS":                                http.StatusNotFound,
	} {
		status, _ := get(New(nil), path)
		require.Equal(t, want, status, path)
	}
}
