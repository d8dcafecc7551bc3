package cloudimage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestChecksumLists(t *testing.T) {
	t.Parallel()
	sha256, sha512, other := strings.Repeat("a", 64), strings.Repeat("b", 128), strings.Repeat("0", 64)
	for name, test := range map[string]struct{ list, want, says string }{
		"Ubuntu's": {
			list: other + " *disk.img.manifest\n" + other + " *old-disk.img\n" + sha256 + " *disk.img\n", want: sha256,
		},
		"Debian's": {list: sha512 + "  disk.img\n", want: sha512},
		"Rocky's": {
			list: "# disk.img: 5 bytes\nSHA256 (old-disk.img) = " + other + "\nSHA256 (disk.img) = " + sha256, want: sha256,
		},
		"capitals, ./ and CR LF": {
			list: strings.ToUpper(sha256) + "  ./disk.img\r\n" + other + "  next\r\n", want: sha256,
		},
		"MD5":        {list: other[:32] + "  disk.img\n", says: "does not list disk.img"},
		"a web page": {list: "<html>disk.img</html>", says: "does not list disk.img"},
		"missing":    {says: "404 Not Found"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if test.list == "" {
					w.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(w, test.list)
			}))
			defer mirror.Close()
			checksum, err := Checksum(t.Context(), spec.Image{
				URL: mirror.URL + "/a/disk.img?signed=1", ChecksumURL: mirror.URL + "/SUMS",
			})
			assert.Equal(t, test.want, checksum)
			if test.says != "" {
				assert.ErrorContains(t, err, test.says)
			}
		})
	}
}
