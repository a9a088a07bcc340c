package guest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// initScript loads the modules that are listed in /modules, in order, and hands over to systemd on the system disk.
const initScript = `#!/busybox sh
set -e
/busybox mkdir -p /dev /system
/busybox mount -t devtmpfs dev /dev
for module in $(/busybox cat /modules); do /busybox insmod /$module; done
/busybox mount -t ext4 /dev/vda /system
exec /busybox switch_root /system /usr/lib/systemd/systemd
`

// writeInitrd makes the initial RAM disk, which holds busybox, initScript, and the modules that Debian's kernel needs to mount the system
// disk. system is the directory with the guest's unpacked Debian packages.
func (g *Guest) writeInitrd(ctx context.Context, system tree, kernelVersion string) error {
	// modprobe loads nothing here. It prints a line such as "insmod /path/ext4.ko.xz" for each module, dependencies first.
	loadOrder, err := output(ctx, system.argv("usr/sbin/modprobe", "--dirname", string(system), "--set-version", kernelVersion,
		"--show-depends", "--all", "virtio_pci", "virtio_blk", "crc32c_generic", "ext4")...)
	if err != nil {
		return err
	}
	busybox := filepath.Join(g.cluster.Dir(), "bin", "busybox")
	files := map[string][]byte{"init": []byte(initScript)}
	files["busybox"], err = os.ReadFile(busybox)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(loadOrder)) {
		path, isModule := strings.CutPrefix(strings.TrimSpace(line), "insmod ")
		name := strings.TrimSuffix(filepath.Base(path), ".xz")
		if !isModule || files[name] != nil { // Skip what is built into the kernel, and a module that was listed before.
			continue
		}
		files[name], err = output(ctx, busybox, "xzcat", path)
		if err != nil {
			return err
		}
		files["modules"] = append(files["modules"], name+"\n"...)
	}
	contents := tree(g.path("initrd.d")) // The files go into this directory, which cpio then packs.
	if err := contents.write(files); err != nil {
		return err
	}
	// In the script, $0 is busybox, $1 is the directory, and $2 is the archive to write.
	_, err = output(ctx, "sh", "-c", `cd "$1" && ls | "$0" cpio -o -H newc >"$2"`, busybox, string(contents), g.path("initrd"))
	return err
}
