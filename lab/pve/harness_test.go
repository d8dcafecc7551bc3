package pve

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	testImage    = "a cloud image"
	testKey      = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f alice"
	testPassword = "root's password"
	template     = "/nodes/pve1/qemu/9000"
	clone        = "/nodes/pve1/qemu/101"
)

// testCluster has two hosts, and is reached over HTTPS with the token that the docs set up.
type testCluster struct {
	*Simulator
	t        *testing.T
	guests   *Memory
	client   *http.Client
	urls     map[string]string
	via      string
	header   http.Header
	imageURL string
}

func newTestCluster(t *testing.T, cfg Config) *testCluster {
	images := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/noble.img" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, testImage)
	}))
	t.Cleanup(images.Close)
	c := &testCluster{
		t: t, guests: NewMemory(), urls: map[string]string{}, via: "pve1", imageURL: images.URL + "/noble.img",
	}
	cfg.Hosts, cfg.Client = []Host{{Name: "pve1"}, {Name: "pve2"}}, images.Client()
	cfg.RootPassword, cfg.TaskTime = testPassword, time.Millisecond
	if cfg.Hypervisor == nil {
		cfg.Hypervisor = c.guests
	}
	if cfg.SchemaDir == "" {
		cfg.SchemaDir = os.Getenv("LAB_API_SCHEMAS")
	}
	var err error
	c.Simulator, err = New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	for _, h := range cfg.Hosts {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, c.ServeHost(h.Name, l))
		c.urls[h.Name] = "https://" + l.Addr().String() + "/api2/json"
	}
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(c.CACert()))
	c.client = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
	}

	token, err := c.PveumScript(WideTokenScript)
	require.NoError(t, err)
	c.useToken(token)
	return c
}

func (c *testCluster) useToken(token string) {
	c.header = http.Header{"Authorization": {"PVEAPIToken=" + token}}
}

func (c *testCluster) pveum(script string) (token string) {
	c.t.Helper()
	token, err := c.PveumScript(script)
	require.NoError(c.t, err)
	return token
}

// sendRaw takes its error from the status line, as clients do.
func (c *testCluster) sendRaw(method, path, contentType string, body io.Reader) (any, error) {
	request, err := http.NewRequest(method, c.urls[c.via]+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", contentType)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Data   any
		Errors map[string]string
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, &apiError{message: response.Status, params: reply.Errors}
	}
	return reply.Data, nil
}

// send takes "METHOD /path" and parameters as "name=value".
func (c *testCluster) send(request string, params ...string) (any, error) {
	method, path, _ := strings.Cut(request, " ")
	form := url.Values{}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		form.Set(name, value)
	}
	if method == http.MethodGet || method == http.MethodDelete {
		return c.sendRaw(method, path+"?"+form.Encode(), "", nil)
	}
	return c.sendRaw(method, path, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

// try sends a request and waits for its task, whose failure starts with "task: ".
func (c *testCluster) try(request string, params ...string) (any, error) {
	data, err := c.send(request, params...)
	if upid, _ := data.(string); strings.HasPrefix(upid, "UPID:") {
		return data, c.await(upid)
	}
	return data, err
}

func taskURL(upid any) string {
	return "/nodes/" + strings.Split(upid.(string), ":")[1] + "/tasks/" + url.PathEscape(upid.(string))
}

func (c *testCluster) await(upid any) error {
	for ; ; time.Sleep(time.Millisecond) {
		data, err := c.send("GET " + taskURL(upid) + "/status")
		if err != nil {
			return err
		}
		if exit, ended := data.(object)["exitstatus"]; ended {
			return failIf(exit != "OK", "task: %s", exit)
		}
	}
}

func (c *testCluster) must(request string, params ...string) any {
	c.t.Helper()
	data, err := c.try(request, params...)
	require.NoError(c.t, err, request)
	return data
}

func (c *testCluster) get(path string, params ...string) object {
	c.t.Helper()
	return c.must("GET "+path, params...).(object)
}

// column returns one field of each entry in a listing.
func (c *testCluster) column(field, path string, params ...string) (values []any) {
	c.t.Helper()
	for _, entry := range c.must("GET "+path, params...).([]any) {
		values = append(values, entry.(object)[field])
	}
	return values
}

func (c *testCluster) refused(want, request string, params ...string) {
	c.t.Helper()
	_, err := c.try(request, params...)
	require.ErrorContains(c.t, err, want, request)
}

func (c *testCluster) vm(id int) VM {
	c.t.Helper()
	v, ok := c.VM(id)
	require.True(c.t, ok, "VM %d exists", id)
	return v
}

func (c *testCluster) eventually(condition func() bool) {
	c.t.Helper()
	require.Eventually(c.t, condition, 10*time.Second, time.Millisecond)
}

// buildTemplate makes template 9000 on pve1, from a downloaded image.
func (c *testCluster) buildTemplate(storage string) {
	c.t.Helper()
	c.must("POST /nodes/pve1/storage/local/download-url", "content=import", "filename=noble.qcow2", "url="+c.imageURL)
	c.must("POST /nodes/pve1/qemu", "vmid=9000", "name=ubuntu", "agent=1", "net0=virtio,bridge=vmbr0", "serial0=socket",
		"scsi0="+storage+":0,import-from=local:import/noble.qcow2", "ide2="+storage+":cloudinit")
	c.must("POST " + template + "/template")
}

// withClone returns a cluster where VM 101 is a running, full clone of the template.
func withClone(t *testing.T, cfg Config) *testCluster {
	c := newTestCluster(t, cfg)
	c.buildTemplate("local-lvm")
	c.must("POST "+template+"/clone", "newid=101", "name=node", "full=1")
	c.must("POST " + clone + "/status/start")
	return c
}
