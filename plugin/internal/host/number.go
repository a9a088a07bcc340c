package host

import "fmt"

// Number is a device number, which is what the kernel knows a device file by. Its type is [Char] or [Block], which are the
// strings "char" and "block".
type Number struct {
	Type  FileType `json:"type"`
	Major uint32   `json:"major"`
	Minor uint32   `json:"minor"`
}

func (n Number) String() string { return fmt.Sprintf("%d:%d", n.Major, n.Minor) }

// Name returns the number as udev's database spells it: c188:0.
func (n Number) Name() string { return string(n.Type[:1]) + n.String() }

// IsDevice reports whether the file is a character or block device, and so has a number.
func (f *File) IsDevice() bool { return f.Type == Char || f.Type == Block }

// Number returns the number of a device file.
func (f *File) Number() Number { return Number{f.Type, f.Major, f.Minor} }

// standardNumbers are those of null, zero, full, random, urandom, tty and ptmx.
var standardNumbers = map[Number]bool{
	{Char, 1, 3}: true, {Char, 1, 5}: true, {Char, 1, 7}: true, {Char, 1, 8}: true, {Char, 1, 9}: true,
	{Char, 5, 0}: true, {Char, 5, 2}: true,
}

// IsStandard reports whether runtimes give the number to every container.
func (n Number) IsStandard() bool { return standardNumbers[n] }

// Link returns the path of udev's symlink to the file with this number, such as /dev/char/188:0.
func (n Number) Link() string { return "/dev/" + string(n.Type) + "/" + n.String() }
