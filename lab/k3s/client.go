package k3s

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// client speaks JSON to Kubernetes, to etcd's gateway or to another k3s.
type client struct {
	url       string
	transport http.RoundTripper
	// authorization is the value of that header, if any.
	authorization string
	// patchType replaces the strategic merge patch.
	patchType string
}

func newTransport(ca []byte, certs ...tls.Certificate) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: certs},
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// statusError is an HTTP response with an error status.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.message)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

func (c client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body []byte
	if in != nil {
		body = toJSON(in)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", cmp.Or(c.patchType, "application/strategic-merge-patch+json"))
	}
	if c.authorization != "" {
		req.Header.Set("Authorization", c.authorization)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < 300 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	body, _ = io.ReadAll(resp.Body)
	var status struct{ Message string }
	_ = json.Unmarshal(body, &status) // plain text is kept as it is
	return nil, &statusError{resp.StatusCode, cmp.Or(status.Message, strings.TrimSpace(string(body)))}
}

// do makes a request and decodes the answer into out, which may be nil or a *[]byte.
func (c client) do(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil || out == nil {
		return err
	}
	if raw, ok := out.(*[]byte); ok {
		*raw = data
		return nil
	}
	return json.Unmarshal(data, out)
}

func (c client) get(ctx context.Context, path string, out any) error {
	return c.do(ctx, http.MethodGet, path, nil, out)
}

func (c client) post(ctx context.Context, path string, in, out any) error {
	return c.do(ctx, http.MethodPost, path, in, out)
}

func (c client) patch(ctx context.Context, path string, in object) error {
	return c.do(ctx, http.MethodPatch, path, in, nil)
}

// merge sends a JSON merge patch, which custom resources also accept. It replaces whole lists.
func (c client) merge(ctx context.Context, path string, in object) error {
	c.patchType = "application/merge-patch+json"
	return c.patch(ctx, path, in)
}

// delete succeeds also when the object is gone already.
func (c client) delete(ctx context.Context, path string) error {
	if err := c.do(ctx, http.MethodDelete, path, nil, nil); !hasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// follow calls sync with a Kubernetes collection now, after each change, and again after a failure.
func follow[T any](ctx context.Context, c client, path string, sync func([]T) error) {
	var n throttledLog
	for {
		err := watch(ctx, c, path, sync)
		if !sleep(ctx, 500*time.Millisecond) {
			return
		}
		if err != nil {
			n.log("Watching "+path, err)
		}
	}
}

// watch lists the collection again after each event, and ignores the event's content. That is simple, and cheap
// enough for a few nodes.
func watch[T any](ctx context.Context, c client, path string, sync func([]T) error) error {
	events, err := c.open(ctx, http.MethodGet, path+"?watch=true&resourceVersion=0", nil)
	if err != nil {
		return err
	}
	defer events.Close()
	for lines := bufio.NewReaderSize(events, 1<<20); ; {
		var all struct{ Items []T }
		if err := c.get(ctx, path, &all); err != nil {
			return err
		}
		if err := sync(all.Items); err != nil {
			return err
		}
		if _, err := lines.ReadBytes('\n'); err != nil {
			return err
		}
	}
}

// toJSON encodes values that cannot fail to encode.
func toJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
