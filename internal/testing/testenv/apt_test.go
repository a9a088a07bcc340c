package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			Require(t, &MissingError{Need: name, Err: err})
		}
	}
}

func TestArchiveComesFromTheMachinesSources(t *testing.T) {
	needPrograms(t, "apt-get")
	const vendor = "deb [signed-by=/vendor.gpg] http://vendor.example/apt bookworm main\n"
	for name, tc := range map[string]struct {
		file, text string
		want       archive
	}{
		"deb822": {
			"a.sources",
			"Types: deb\nURIs: http://vendor.example/apt\nSuites: bookworm\nComponents: main\nSigned-By: /vendor.gpg\n\n" +
				"Types: deb\nURIs: http://mirror.example/d\nSuites: trixie trixie-updates\nComponents: main\n# Signed-By: /old.gpg\nSigned-By: /keys.gpg\n",
			archive{"http://mirror.example/d/", "/keys.gpg"},
		},
		"one line":     {"a.list", vendor + "deb [signed-by=/keys.gpg] http://mirror.example/d bookworm-updates main\n", archive{"http://mirror.example/d/", "/keys.gpg"}},
		"default keys": {"a.list", vendor + "deb http://mirror.example/d bookworm-updates main\n", archive{uri: "http://mirror.example/d/"}},
		"not Debian":   {"a.list", vendor, defaultArchive},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			config := fmt.Sprintf(`Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts %[1]q; Dir::State %[1]q; Dir::Cache %[1]q; Dir::State::status "/dev/null";`, dir)
			Require(t, os.WriteFile(filepath.Join(dir, "apt.conf"), []byte(config), 0o644))
			Require(t, os.WriteFile(filepath.Join(dir, tc.file), []byte(tc.text), 0o644))
			t.Setenv("APT_CONFIG", filepath.Join(dir, "apt.conf"))
			if got, err := machineArchive(t.Context()); err != nil || got != tc.want {
				t.Errorf("got %+v, %v; want %+v", got, err, tc.want)
			}
		})
	}
}

// makeArchive builds an archive of one package in the working directory, and signs it with the key in signer.gpg.
const makeArchive = `
mkdir -p -m 755 root/DEBIAN dists/test/main/binary-$ARCH && mkdir -m 700 keys
export GNUPGHOME=$PWD/keys && trap 'gpgconf --kill gpg-agent' EXIT
printf 'Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: a test\n' >root/DEBIAN/control
echo content >root/file && dpkg-deb --build root tool.deb
sum() { sha256sum <$1 | cut -d' ' -f1; }
index=main/binary-$ARCH/Packages
{ cat root/DEBIAN/control; printf 'Filename: tool.deb\nSize: %s\nSHA256: %s\n' $(wc -c <tool.deb) $(sum tool.deb); } >dists/test/$index
for key in signer other; do
  gpg --batch --passphrase '' --quick-generate-key $key@example.com ed25519 && gpg --export $key@example.com >$key.gpg
done
cd dists/test
printf 'Suite: test\nDate: %s\nSHA256:\n %s %s %s\n' "$(date -Ru)" $(sum $index) $(wc -c <$index) $index >Release
gpg --batch --local-user signer@example.com --clearsign --output InRelease Release
`

func TestOnlyVerifiedPackagesAreUnpacked(t *testing.T) {
	needPrograms(t, "apt-get", "dpkg-deb", "gpg")
	for name, tc := range map[string]struct{ change, wantErr string }{
		"signed":          {},
		"unsigned":        {change: "rm InRelease", wantErr: "is not signed"},
		"another key":     {change: "cp ../../other.gpg ../../signer.gpg", wantErr: "is not signed"},
		"damaged package": {change: "printf X | dd of=../../tool.deb conv=notrunc", wantErr: "Hash Sum mismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("LC_ALL", "C")
			site, dir := t.TempDir(), filepath.Join(t.TempDir(), "tool")
			Require(t, os.Chmod(filepath.Dir(site), 0o755)) // Run as root, apt reads the keyring as the user _apt.
			script := exec.CommandContext(t.Context(), "sh", "-ec", makeArchive+tc.change)
			script.Dir, script.Env = site, append(os.Environ(), "ARCH="+runtime.GOARCH)
			Require(t, run(script))

			mirror := archive{uri: "copy:" + site, keyring: filepath.Join(site, "signer.gpg")}
			err := DebianTree{Release: "test", Packages: []string{"tool"}}.unpack(t.Context(), mirror, dir)
			if (err == nil) != (tc.wantErr == "") || !strings.Contains(fmt.Sprint(err), tc.wantErr) {
				t.Errorf("got the error %v, want %q", err, tc.wantErr)
			}
			if _, err := os.Stat(filepath.Join(dir, "file")); (err == nil) != (tc.wantErr == "") {
				t.Errorf("the unpacked file: %v", err)
			}
		})
	}
}
