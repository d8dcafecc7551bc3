package pve

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const jsonType = "application/json;charset=UTF-8"

// Request is a request as it arrived, with passwords masked.
type Request struct {
	Method string `json:"method"`
	// Path is unescaped, and lacks the prefix /api2/json.
	Path   string `json:"path"`
	Params Params `json:"params"`
}

// ServeHost serves the API as the named host, in the background, until Close.
func (s *Simulator) ServeHost(name string, l net.Listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.findHost(name)
	if err != nil {
		return err
	}
	cert, err := s.ca.issue(h.Host)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(h, w, r) }),
		ErrorLog: log.New(withoutHandshakes{}, "", 0),
	}
	s.servers = append(s.servers, server)
	// Offering no protocols keeps clients on HTTP/1.1, which alone has a reason phrase.
	l = tls.NewListener(hostListener{l, s, h}, &tls.Config{Certificates: []tls.Certificate{cert}})
	go server.Serve(l) //nolint:errcheck // it ends when the listener is closed
	return nil
}

// withoutHandshakes logs a server's errors, except for failed TLS handshakes. Those come from clients that only probe
// the server or do not trust it.
type withoutHandshakes struct{}

func (withoutHandshakes) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte("TLS handshake error")) {
		log.Printf("%s", line)
	}
	return len(line), nil
}

// hostListener drops connections while its host is offline.
type hostListener struct {
	net.Listener
	sim  *Simulator
	host *host
}

func (l hostListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !l.sim.isOffline(l.host) {
			return conn, err
		}
		conn.Close()
	}
}

func (s *Simulator) isOffline(h *host) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return h.offline
}

func (s *Simulator) serve(h *host, w http.ResponseWriter, r *http.Request) {
	if s.isOffline(h) {
		panic(http.ErrAbortHandler)
	}
	if r.URL.Path == "/" { // Serve only the line of the login page that has the version.
		fmt.Fprintf(w,
			`<script type="text/javascript" src="/pve2/js/pvemanagerlib.js?ver=%s.1"></script>`, s.cfg.Version)
		return
	}
	body, err := s.answer(h, r)
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(body) // a client may hang up
}

func (s *Simulator) answer(h *host, r *http.Request) ([]byte, error) {
	path, ok := strings.CutPrefix(r.URL.Path, "/api2/json/")
	if !ok {
		return nil, fail("no such file '%s'", r.URL.Path)
	}
	path = "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
	params, err := readParams(r)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.record(r.Method, path, params), err); err != nil {
		return nil, err
	}
	c := &call{Simulator: s, host: h, params: params}
	if path != "/access/ticket" {
		c.user, err = s.access.authenticate(r)
		if err != nil {
			return nil, err
		}
	}
	if err := c.applyFault(r.Method, path); err != nil {
		return nil, err
	}
	data, err := c.dispatch(r.Method, path)
	if err != nil {
		return nil, err
	}
	return json.Marshal(object{"data": data})
}

func (s *Simulator) record(method, path string, params Params) error {
	request := Request{method, path, maps.Clone(params)}
	for name := range params {
		if strings.HasSuffix(name, "password") {
			request.Params[name] = masked
		}
	}
	s.requests = append(s.requests, request)
	if s.cfg.RequestLog == nil {
		return nil
	}
	return json.NewEncoder(s.cfg.RequestLog).Encode(request)
}

// writeError takes the connection over, because clients read the text of an error from the
// reason phrase, which net/http does not let a handler set.
func writeError(w http.ResponseWriter, err error) {
	e := &apiError{status: http.StatusInternalServerError, message: err.Error()}
	errors.As(err, &e)
	reply := object{"data": nil, "message": e.message + "\n"}
	if e.params != nil {
		reply["errors"] = e.params
	}
	body, _ := json.Marshal(reply) // strings always marshal
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	reason, _, _ := strings.Cut(e.message, "\n")
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		e.status, reason, jsonType, len(body), body)
}

// readParams merges the body and the query, which wins.
func readParams(r *http.Request) (Params, error) {
	params := Params{}
	body, err := io.ReadAll(r.Body)
	takesBody := r.Method == http.MethodPost || r.Method == http.MethodPut
	switch {
	case err != nil:
	case len(r.TransferEncoding) > 0:
		err = refuse(http.StatusNotImplemented, "chunked transfer encoding not supported")
	case !takesBody && len(body) > 0:
		err = refuse(http.StatusNotImplemented, "Unexpected content for method '%s'", r.Method)
	case takesBody && strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		err = decodeJSON(body, params)
	default:
		params = decodeForm(string(body))
	}
	maps.Copy(params, decodeForm(r.URL.RawQuery))
	return params, err
}

// decodeForm splits at semicolons too, as Proxmox does. Repeated keys become a list.
func decodeForm(form string) Params {
	values, _ := url.ParseQuery(strings.ReplaceAll(form, ";", "&")) // what parses is kept
	params := Params{}
	for name, list := range values {
		params[name] = strings.Join(list, listSeparator(name))
	}
	return params
}

// listSeparator joins the items of a list parameter. Those of a mapping have commas inside them.
func listSeparator(name string) string {
	if name == "map" {
		return "\n"
	}
	return ","
}

func decodeJSON(body []byte, params Params) error {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return fail("malformed JSON string: %v", err)
	}
	for name, value := range values {
		if value != nil {
			params[name] = scalar(name, value)
		}
	}
	return nil
}

// scalar is a JSON value as Perl sees it.
func scalar(name string, value any) string {
	switch value := value.(type) {
	case bool:
		return fmt.Sprint(bit(value))
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = scalar(name, item)
		}
		return strings.Join(items, listSeparator(name))
	}
	return fmt.Sprint(value)
}
