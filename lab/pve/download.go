package pve

import (
	"cmp"
	"context"
	"crypto"
	_ "crypto/md5" // checksum algorithms register themselves
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
)

var (
	checksums = map[string]crypto.Hash{
		"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224,
		"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
	}
	unsafeInFilename = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
	isISOName        = matches(`(?i).+\.(iso|img)`)
	isImportName     = matches(`.+\.(qcow2|raw|vmdk|ova)`)
)

func (c *call) mayFetch() error {
	if c.may("/nodes/"+c.params["node"], "Sys.AccessNetwork") || c.may("/", "Sys.Audit") && c.may("/", "Sys.Modify") {
		return nil
	}
	return errForbidden
}

func (c *call) mayDownload() error {
	return cmp.Or(c.need("/storage/"+c.params["storage"], "Datastore.AllocateTemplate"), c.mayFetch())
}

// fetched is what a web server answered.
type fetched struct {
	ok               bool
	status, mimeType string
	size             int64
	body             []byte
}

func (c *call) fetch(ctx context.Context, method string) (f fetched, err error) {
	if c.cfg.Client == nil {
		return f, errors.New("network is unreachable")
	}
	request, err := http.NewRequestWithContext(ctx, method, c.params["url"], nil)
	if err != nil {
		return f, err
	}
	c.unlocked(func() {
		var r *http.Response
		r, err = c.cfg.Client.Do(request)
		if err != nil {
			return
		}
		defer r.Body.Close()
		f = fetched{ok: r.StatusCode == http.StatusOK, status: r.Status, size: r.ContentLength}
		f.mimeType, _, _ = strings.Cut(r.Header.Get("Content-Type"), ";")
		f.body, err = io.ReadAll(r.Body)
	})
	return f, err
}

func (c *call) queryURL() (any, error) {
	f, err := c.fetch(c.ctx, http.MethodHead)
	if err != nil {
		return nil, fail("invalid server response: '500 %v'", err)
	}
	address, _, _ := strings.Cut(c.params["url"], "?")
	o := object{"filename": path.Base(address), "mimetype": f.mimeType}
	if f.size > 0 {
		o["size"] = f.size
	}
	return o, failIf(!f.ok, "invalid server response: '%s'", f.status)
}

func (c *call) download() (any, error) {
	file, err := c.newFile(c.host, c.params["storage"], c.params["content"], c.params["filename"])
	if err != nil {
		return nil, err
	}
	if c.params.has("compression") {
		return nil, notSimulated("downloading a compressed file")
	}
	return c.fork("download", file.name, func(t *task) error { return c.downloadTo(t, file) }), nil
}

// newFile returns an ISO or a disk image that is yet to be stored.
func (s *Simulator) newFile(h *host, storage, content, name string) (*volume, error) {
	st, err := s.findStorage(storage)
	if err != nil {
		return nil, err
	}
	name = unsafeInFilename.ReplaceAllString(path.Base(name), "_")
	file := &volume{storage: st, host: h, content: content, name: name, format: "raw"}
	switch {
	case st.dir == "":
		return nil, fail("can't upload to storage type '%s', not a file based storage!", st.kind)
	case !st.holds(content):
		return nil, fail("storage '%s' is not configured for content-type '%s'", st.name, content)
	case content == "iso" && !isISOName(name):
		return nil, badParam("filename", "wrong file extension")
	case content == "import" && !isImportName(name):
		return nil, badParam("filename", "invalid filename or wrong extension")
	case content != "iso" && content != "import":
		return nil, notSimulated("storing anything but an ISO or a disk image")
	case content == "import":
		file.format = path.Ext(name)[1:]
	}
	return file, nil
}

// store replaces a file of the same name.
func (s *Simulator) store(file *volume, data []byte) {
	if other := s.volumeOn(file.host, file.id()); other != nil {
		file = other
	} else {
		s.volumes = append(s.volumes, file)
	}
	file.data, file.size = data, int64(len(data))
}

func (c *call) downloadTo(t *task, file *volume) error {
	t.printf("downloading %s to %s", c.params["url"], file.path())
	if old := c.volumeOn(c.host, file.id()); old != nil {
		if c.params["checksum"] == "" {
			return fail("refusing to override existing file '%s'", file.path())
		}
		if err := c.verify(old.data); err != nil {
			return fail("%v, aborting", err)
		}
		t.printf("calculating checksum of existing file...OK, got correct file already, no need to download")
		return nil
	}
	if err := t.work(); err != nil {
		return err
	}
	f, err := c.fetch(t.ctx, http.MethodGet)
	if err != nil {
		t.printf("%v", err)
		return fail("download failed: exit code 4") // wget's, for a network failure
	}
	if !f.ok {
		t.printf("ERROR %s", f.status)
		return fail("download failed: exit code 8")
	}
	if err := c.verify(f.body); err != nil {
		return err
	}
	c.store(file, f.body) // the later of two downloads wins
	return nil
}

func (c *call) verify(data []byte) error {
	want := c.params["checksum"]
	if want == "" {
		return nil
	}
	algorithm, ok := checksums[c.params["checksum-algorithm"]]
	if !ok {
		return fail("checksum required but not specified")
	}
	hash := algorithm.New()
	c.unlocked(func() { hash.Write(data) })
	got := hex.EncodeToString(hash.Sum(nil))
	return failIf(!strings.EqualFold(got, want), "checksum mismatch: got '%s' != expect '%s'", got, want)
}
