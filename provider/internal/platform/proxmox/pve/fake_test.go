package pve

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const testToken = "me@pve!test=s3cret"

// fake answers as Proxmox does, from a table. The lab has the real simulator.
type fake struct {
	*httptest.Server

	mutex sync.Mutex
	// replies are by "METHOD /path", and are given in turn. The last one repeats.
	replies map[string][]any
	// changes are the requests other than GET.
	changes []string
}

// refusal is an error reply. Proxmox puts the reason in the HTTP status line.
type refusal struct {
	status       int
	reason, body string
}

type object = map[string]any

func newFake(t *testing.T, replies map[string][]any) *fake {
	f := &fake{replies: map[string][]any{"GET /version": {object{"release": "9.1"}}}}
	for request, answers := range replies {
		f.replies[request] = answers
	}
	f.Server = httptest.NewUnstartedServer(f)
	f.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.StartTLS()
	t.Cleanup(f.Close)
	return f
}

func (f *fake) login() spec.Proxmox {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Certificate().Raw})
	return spec.Proxmox{Endpoints: []string{f.URL}, APIToken: testToken, CACert: string(ca)}
}

func (f *fake) changed() []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.changes
}

func (f *fake) reply(r *http.Request) any {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	request := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/api2/json")
	cookie, _ := r.Cookie("PVEAuthCookie")
	ticketed := cookie != nil && cookie.Value == "ticket" && r.Header.Get("CSRFPreventionToken") == "csrf"
	body, _ := io.ReadAll(r.Body)
	switch answers := f.replies[request]; {
	case request == "POST /access/ticket":
		return object{"ticket": "ticket", "CSRFPreventionToken": "csrf"}
	case r.Header.Get("Authorization") != "PVEAPIToken="+testToken && !ticketed:
		return refusal{status: http.StatusUnauthorized, reason: "Authentication failed!"}
	case len(answers) == 0:
		return refusal{status: http.StatusNotImplemented, reason: request + " is not expected"}
	default:
		if r.Method != http.MethodGet {
			f.changes = append(f.changes,
				strings.TrimSpace(request+" "+r.URL.RawQuery+strings.TrimPrefix(string(body), "{}")))
		}
		if len(answers) > 1 {
			f.replies[request] = answers[1:]
		}
		return answers[0]
	}
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := f.reply(r)
	refused, isRefusal := reply.(refusal)
	if !isRefusal {
		_ = json.NewEncoder(w).Encode(object{"data": reply})
	} else if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
		defer connection.Close()
		fmt.Fprintf(connection, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", refused.status,
			refused.reason, len(refused.body), refused.body)
	}
}
