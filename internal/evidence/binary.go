package evidence

import "bytes"

// BinaryError says that an item is not text.
type BinaryError struct {
	// Kind is what it is instead, such as "a zip archive", and Remedy the next step.
	Kind, Remedy string
}

func (e *BinaryError) Error() string { return "it is " + e.Kind + ", not text: " + e.Remedy }

const (
	passText   = "pass the configuration or the log instead"
	copyAsText = "copy its text into a plain file"
	noCapture  = "fairway does not read packets, so pass the configuration and the log instead"
)

var signatures = [...]struct {
	offset       int
	magic        string
	kind, remedy string
}{
	{0, "\xfd7zXZ\x00", "xz data", "unpack it with xz -dk"},
	{0, "\x28\xb5\x2f\xfd", "zstd data", "unpack it with zstd -d"},
	{0, "\x04\x22\x4d\x18", "lz4 data", "unpack it with lz4 -d"},
	{0, "PK\x03\x04", "a zip archive or an office document", "unpack it with unzip, or " + copyAsText},
	{0, "PK\x05\x06", "an empty zip archive", passText},
	{0, "7z\xbc\xaf\x27\x1c", "a 7z archive", "unpack it with 7z x"},
	{257, "ustar\x00", "a tar archive", "unpack it with tar -xf and pass the folder"},
	{257, "ustar  \x00", "a tar archive", "unpack it with tar -xf and pass the folder"},
	{0, "LPKSHHRH", "a systemd journal file", "export it with journalctl --file FILE > journal.log"},
	{0, "\xd4\xc3\xb2\xa1", "a pcap capture", noCapture},
	{0, "\xa1\xb2\xc3\xd4", "a pcap capture", noCapture},
	{0, "\x4d\x3c\xb2\xa1", "a pcap capture", noCapture},
	{0, "\xa1\xb2\x3c\x4d", "a pcap capture", noCapture},
	{8, "\x4d\x3c\x2b\x1a", "a pcapng capture", noCapture},
	{0, "\x7fELF", "an ELF program or core dump", passText},
	{0, "%PDF-", "a PDF document", copyAsText},
	{0, "\x89PNG", "a PNG image", copyAsText},
	{0, "\xff\xd8\xff", "a JPEG image", copyAsText},
	{0, "GIF87a", "a GIF image", copyAsText},
	{0, "GIF89a", "a GIF image", copyAsText},
	{8, "WEBPVP8", "a WebP image", copyAsText},
	{0, "b0VIM ", "a Vim swap file", "pass the file that was being edited"},
}

func knownBinary(head []byte) error {
	for _, s := range signatures {
		if hasAt(head, s.offset, s.magic) {
			return &BinaryError{s.kind, s.remedy}
		}
	}
	return nil
}

func hasAt(head []byte, offset int, magic string) bool {
	return len(head) >= offset && bytes.HasPrefix(head[offset:], []byte(magic))
}

// looksBinary counts the control bytes that neither text nor a terminal recording uses.
// They make up 9 in 100 of random bytes.
func looksBinary(head []byte) bool {
	const escape, percent = 0x1b, 3
	odd := 0
	for _, c := range head {
		if c != 0 && c < ' ' && (c < '\a' || c > '\r') && c != escape {
			odd++
		}
	}
	return odd*100 > len(head)*percent
}

// separatedByNUL tells /proc/PID/cmdline and environ, whose NULs mean something, from a log with a hole.
func separatedByNUL(head []byte) bool {
	first := bytes.IndexByte(head, 0)
	return first > 0 && bytes.IndexByte(head[:first], '\n') < 0 && !bytes.Contains(head, []byte{0, 0, 0, 0})
}
