package e2e

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// workload must keep one of its two pods running.
const workload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: "busybox:lab", imagePullPolicy: Never}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
`

// create brings the cluster up, with the workload on it.
func (s stack) create() {
	s.up()
	s.requireHealthy()
	s.apply(workload)
	s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
}

// change applies an edit while it watches availability, and requires that the edit has exactly these effects. The
// preview must contain the phrases. It returns what up printed.
func (s stack) change(changes edits, want effects, phrases ...string) (output string) {
	s.Helper()
	s.edit(changes)
	if len(phrases) > 0 {
		s.says(s.pulumi("preview", "--suppress-outputs"), phrases...)
	}
	s.watchCluster(want, func() { output = s.up() })
	s.requireHealthy()
	s.requireNoChanges()
	return output
}

// watchCluster runs do while it probes the cluster. It requires that no acknowledged write is lost, that no two servers
// are down at once, that the workload always has a pod, and that do has exactly these effects.
func (s stack) watchCluster(want effects, do func()) {
	s.Helper()
	before := s.fingerprints()
	w := s.probe(func(id int) bool {
		_, exists := before[id]
		return exists && want[id] != removed || want[id] == added
	}, do)

	require.Equal(s, want, effectsBetween(before, s.fingerprints()))
	require.Zero(s, w.timesWithoutPod, "times that the workload had no pod")
	for a, ofA := range w.outages {
		for b, ofB := range w.outages {
			for _, x := range ofA {
				for _, y := range ofB {
					require.False(s, a != b && x.from.Before(y.to) && y.from.Before(x.to),
						"servers %d and %d were down together: %v, %v", a, b, x, y)
				}
			}
		}
	}
}

// probe runs do while it writes to the API, and watches the servers for which stays is true. It requires only that no
// acknowledged write is lost.
func (s stack) probe(stays func(server int) bool, do func()) *watch {
	s.Helper()
	w := &watch{client: s.apiClient(), label: strings.ToLower(rand.Text()), outages: map[int][]outage{}}
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	var probes sync.WaitGroup
	for id := firstNode; id <= lastServer; id++ {
		if stays(id) {
			probes.Go(func() { w.follow(ctx, id) })
		}
	}
	s.eventually("a server answers", func() bool { return len(w.servers(true)) > 0 })
	s.eventually("a write is taken", func() bool { w.write(ctx); return len(w.acknowledged) > 0 })
	probes.Go(func() { every(ctx, w.write) })
	probes.Go(func() { every(ctx, w.countPods) })
	do()
	stop()
	probes.Wait()

	var stored struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	s.eventually("an API server answers", func() bool {
		return w.ask(s.Context(), "GET", "/api/v1/namespaces/default/configmaps?labelSelector=probe="+w.label, "",
			&stored)
	})
	var names []string
	for _, item := range stored.Items {
		names = append(names, item.Metadata.Name)
	}
	require.Subset(s, names, w.acknowledged, "acknowledged writes were lost")
	return w
}

type outage struct{ from, to time.Time }

type watch struct {
	client *http.Client
	label  string

	mutex           sync.Mutex
	live            [lastServer + 1]bool
	acknowledged    []string
	timesWithoutPod int
	outages         map[int][]outage
}

func every(ctx context.Context, probe func(context.Context)) {
	for ctx.Err() == nil {
		probe(ctx)
		time.Sleep(700 * time.Millisecond)
	}
}

func (w *watch) request(ctx context.Context, server int, method, path, body string, reply any) bool {
	request, _ := http.NewRequestWithContext(ctx, method, "https://"+addressOf(server)+":6443"+path,
		strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return err == nil && response.StatusCode < 300 && (reply == nil || json.Unmarshal(text, reply) == nil)
}

// servers lists the servers that were up at their last probe or, if live is false, all the others.
func (w *watch) servers(live bool) (ids []int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for id := firstNode; id <= lastServer; id++ {
		if w.live[id] == live {
			ids = append(ids, id)
		}
	}
	return ids
}

// ask sends a request to the servers that were last seen up, and then to the others, until one succeeds.
func (w *watch) ask(ctx context.Context, method, path, body string, reply any) bool {
	return slices.ContainsFunc(append(w.servers(true), w.servers(false)...), func(id int) bool {
		return w.request(ctx, id, method, path, body, reply)
	})
}

func (w *watch) write(ctx context.Context) {
	name := "probe-" + strings.ToLower(rand.Text())
	body := fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"probe": %q}}}`, name, w.label)
	if w.ask(ctx, "POST", "/api/v1/namespaces/default/configmaps", body, nil) {
		w.acknowledged = append(w.acknowledged, name)
	}
}

func (w *watch) countPods(ctx context.Context) {
	var pods struct {
		Items []struct {
			Metadata struct{ DeletionTimestamp string }
			Status   struct{ Phase string }
		}
	}
	if !w.ask(ctx, "GET", "/api/v1/namespaces/default/pods?labelSelector=app=web", "", &pods) {
		return
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase == "Running" && pod.Metadata.DeletionTimestamp == "" {
			return
		}
	}
	w.timesWithoutPod++
}

// follow notes when a server is certainly down: from the end of the first failed request to the start of the last.
func (w *watch) follow(ctx context.Context, server int) {
	seen, down := false, false
	every(ctx, func(ctx context.Context) {
		start := time.Now()
		answers := w.request(ctx, server, "GET", "/livez/ping", "", nil)
		w.mutex.Lock()
		defer w.mutex.Unlock()
		switch {
		case ctx.Err() != nil:
			return
		case answers:
			seen, down = true, false
		case down:
			w.outages[server][len(w.outages[server])-1].to = start
		case seen:
			down, w.outages[server] = true, append(w.outages[server], outage{time.Now(), time.Now()})
		}
		w.live[server] = answers
	})
}

func (s stack) apiClient() *http.Client {
	kubeconfig, err := os.ReadFile(s.Kubeconfig())
	require.NoError(s, err)
	field := func(name string) []byte {
		encoded := regexp.MustCompile(name + `-data: (\S+)`).FindSubmatch(kubeconfig)[1]
		pem, err := base64.StdEncoding.DecodeString(string(encoded))
		require.NoError(s, err)
		return pem
	}
	identity, err := tls.X509KeyPair(field("client-certificate"), field("client-key"))
	require.NoError(s, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity}}
	config.RootCAs.AppendCertsFromPEM(field("certificate-authority"))
	transport := &http.Transport{DialContext: s.Dial, TLSClientConfig: config}
	s.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Timeout: 4 * time.Second, Transport: transport}
}
