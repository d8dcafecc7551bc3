package proxmoxve

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

var (
	errMissing = errors.New("the requested resource does not exist")
	tokenForm  = regexp.MustCompile(`^\S+@\S+!\S+=[a-zA-Z0-9-]+$`)
	settings   = []string{"endpoint", "insecure", "apiToken", "username", "password", "version", "pluginDownloadURL"}
)

type params map[string]string

// api is a connection to Proxmox VE.
type api struct {
	base      string
	client    *http.Client
	authorize func() (http.Header, error)
}

// connect checks the provider's settings. It sends nothing.
func connect(config bridge.Object) (*api, error) {
	for name := range config {
		if !slices.Contains(settings, name) {
			return nil, bridge.NotModelled("the provider's setting " + name)
		}
	}
	setting := func(name, variable string) string {
		// Setting insecure to false does not overrule the variable.
		if value := bridge.Reveal(config[name]); value != nil && value != false && value != "false" {
			return fmt.Sprint(value)
		}
		return cmp.Or(os.Getenv("PROXMOX_VE_"+variable), os.Getenv("PM_VE_"+variable))
	}
	endpoint, err := url.ParseRequestURI(setting("endpoint", "ENDPOINT"))
	if err != nil || endpoint.Scheme != "https" {
		return nil, errors.New("you must specify a valid endpoint for the Proxmox Virtual Environment API")
	}
	insecure, _ := strconv.ParseBool(setting("insecure", "INSECURE"))
	a := &api{base: "https://" + endpoint.Host + "/api2/json/", client: &http.Client{Transport: &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: insecure},
	}}}

	token := setting("apiToken", "API_TOKEN")
	login := params{"username": setting("username", "USERNAME"), "password": setting("password", "PASSWORD")}
	switch {
	case tokenForm.MatchString(token):
		a.authorize = func() (http.Header, error) { return http.Header{"Authorization": {"PVEAPIToken=" + token}}, nil }
	case strings.Contains(login["username"], "@") && login["password"] != "":
		a.authorize = sync.OnceValues(func() (http.Header, error) { return a.logIn(login) })
	default:
		return nil, errors.New("must provide either user credentials, an API token, or a ticket")
	}
	return a, nil
}

func (a *api) logIn(login params) (http.Header, error) {
	var session struct{ Ticket, CSRFPreventionToken string }
	if err := a.send(context.Background(), http.Header{}, "POST", "access/ticket", login, &session); err != nil {
		return nil, err
	}
	return http.Header{
		"Cookie":              {"PVEAuthCookie=" + session.Ticket},
		"CSRFPreventionToken": {session.CSRFPreventionToken},
	}, nil
}

// do makes a request and decodes the reply's data into result, unless that is nil.
func (a *api) do(ctx context.Context, method, path string, form params, result any) error {
	header, err := a.authorize()
	if err != nil {
		return fmt.Errorf("failed to authenticate HTTP %s request (path: %s) - Reason: %w", method, path, err)
	}
	return a.send(ctx, header.Clone(), method, path, form, result)
}

func (a *api) send(ctx context.Context, header http.Header, method, path string, form params, result any) error {
	values := url.Values{}
	for name, value := range form {
		values.Set(name, value)
	}
	req, err := http.NewRequestWithContext(ctx, method, a.base+path, strings.NewReader(values.Encode()))
	if err != nil {
		return err
	}
	req.Header = header
	if len(form) > 0 {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	res, err := a.client.Do(req)
	for tries := 1; err != nil && method == "GET" && tries < 3; tries++ {
		res, err = a.client.Do(req)
	}
	if err != nil {
		return fmt.Errorf("failed to perform HTTP %s request (path: %s) - Reason: %w", method, path, err)
	}
	defer res.Body.Close()

	reply := struct {
		Data   any
		Errors map[string]string
	}{Data: result}
	decoder := json.NewDecoder(res.Body)
	decoder.UseNumber()
	if err := decoder.Decode(&reply); res.StatusCode == http.StatusOK {
		return err
	}
	return refusal(res, reply.Errors)
}

// refusal reads an error where Proxmox VE puts it: in the status line.
func refusal(res *http.Response, details map[string]string) error {
	_, reason, _ := strings.Cut(res.Status, " ")
	if res.StatusCode == http.StatusNotFound ||
		res.StatusCode == http.StatusInternalServerError && strings.Contains(reason, "does not exist") {
		return errMissing
	}
	for name, problem := range details {
		reason += fmt.Sprintf(" (%s: %s)", name, strings.TrimSpace(problem))
	}
	return fmt.Errorf("received an HTTP %d response - Reason: %s", res.StatusCode, reason)
}
