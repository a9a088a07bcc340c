package feature

import (
	"errors"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// systemReaders lists the features of the system source. Each row has the feature's name, the changes to the host after which it is read
// again, and the function that reads it. That function returns the zero Feature if the host has no such thing.
func systemReaders() []featureReader {
	return []featureReader{
		{"system.name", host.ChangeSettings, func(r *reading) Feature {
			return Feature{Attributes: map[string]string{"nodename": validText(r.options.NodeName)}}
		}},
		{"system.osrelease", host.ChangeSettings, readOSRelease},
		{"system.dmiid", host.ChangeSettings, readDMI},
	}
}

func readOSRelease(r *reading) Feature {
	// File reads the first of the paths that it can, with a size limit of 64 KiB.
	content, found := r.reader.File(64<<10, "/etc/os-release", "/usr/lib/os-release")
	if !found {
		return Feature{}
	}
	release := parseOSRelease(content)
	if len(release) == 0 {
		r.reader.Fail(errors.New("os-release sets nothing"))
		return Feature{}
	}
	return Feature{Attributes: release}
}

// parseOSRelease returns the KEY=value lines of os-release, without quotes. It skips a key that could not be part of a label, and so
// comments too. From VERSION_ID=22.04 it also makes VERSION_ID.major=22 and VERSION_ID.minor=04.
func parseOSRelease(content string) map[string]string {
	release := map[string]string{}
	for line := range strings.Lines(plainText(content)) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key != "" && value != "" && labelSafe(key) == key {
			release[key] = strings.Trim(value, `"'`)
		}
	}
	if numbers := strings.Split(release["VERSION_ID"], "."); isDigits(numbers[0]) {
		release["VERSION_ID.major"] = numbers[0]
		if len(numbers) > 1 && isDigits(numbers[1]) {
			release["VERSION_ID.minor"] = numbers[1]
		}
	}
	return release
}

// readDMI reads what the firmware says of the machine, such as its maker and model.
func readDMI(r *reading) Feature {
	attributes := map[string]string{}
	for name := range strings.FieldsSeq(`bios_date bios_vendor bios_version board_asset_tag board_name board_vendor board_version
		chassis_asset_tag chassis_type chassis_vendor chassis_version product_family product_name product_sku product_version sys_vendor`) {
		if value, found := r.reader.Text("/sys/devices/virtual/dmi/id/" + name); found {
			attributes[name] = value
		}
	}
	if len(attributes) == 0 {
		return Feature{}
	}
	return Feature{Attributes: attributes}
}
