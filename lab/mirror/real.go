package mirror

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// K3sReleases are real releases of K3s, by version.
type K3sReleases map[string]folder

// ReadK3s reads a folder that has one folder for each version, with the files of that release.
func ReadK3s(dir string) (K3sReleases, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	releases := K3sReleases{}
	for _, entry := range entries {
		if version := entry.Name(); k3sVersion.MatchString(version) {
			releases[version], err = readRelease(filepath.Join(dir, version))
			if err != nil {
				return nil, err
			}
		}
	}
	if len(releases) == 0 {
		return nil, fmt.Errorf("%s has no release of K3s: put the files of each in a folder named like v1.34.3+k3s1",
			dir)
	}
	return releases, nil
}

func readRelease(dir string) (folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := folder{}
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
	}
	for _, name := range []string{k3sBinary, k3sImages, k3sChecksums} {
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("%s lacks %s: download it from that release of K3s", dir, name)
		}
	}
	if !slices.Contains(strings.Fields(string(files[k3sChecksums])), digest(files[k3sBinary])) {
		return nil, fmt.Errorf("%s does not list the checksum of the %s in %s: download both again",
			k3sChecksums, k3sBinary, dir)
	}
	return files, nil
}

// ServeK3s serves real releases instead of the stand-in, unless releases is nil. No other version is served then.
func (m *Mirror) ServeK3s(releases K3sReleases) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.realK3s = releases
}
