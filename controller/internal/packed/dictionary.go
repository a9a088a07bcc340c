package packed

import (
	"encoding/binary"
	"math"
	"strings"
	"sync"
	"sync/atomic"
)

// Maps that differ between nodes, such as their labels or loaded modules, still draw on the same keys. So the process keeps one dictionary
// that gives each key a two-byte number, its code, and a packed map stores the code in place of the key.

// The dictionary never forgets a key, so it has limits. A key that does not fit is stored in full in each map that uses it.
const (
	maxDictionaryKeys = math.MaxUint16
	maxDictionaryText = 1 << 20
	// maxKeyLength is the length of the longest label name. It keeps one report from taking all the room with a few keys.
	maxKeyLength = 317
	// A map with more than maxKeysToCode keys gets no codes. That keeps a kernel's thousands of config options out of the dictionary.
	// Nodes with the same kernel share that whole map anyway.
	maxKeysToCode = 1000
)

const (
	codeSize = 2
	// noCode stands for a key that is not in the dictionary.
	noCode = 0
)

// dictionary gives keys their codes, from 1. A key gets its code when it is first seen, or never, so equal maps are always encoded alike.
type dictionary struct {
	mu       sync.Mutex
	codes    map[string]uint16
	textSize int
	// keys is indexed by code. It is only appended to, so readers need no lock.
	keys atomic.Pointer[[]string]
}

var knownKeys = newDictionary()

func newDictionary() *dictionary {
	d := &dictionary{codes: map[string]uint16{}}
	d.keys.Store(&[]string{noCode: ""})
	return d
}

// encode returns the code of each entry's key, and adds the keys that are new.
func (d *dictionary) encode(entries []entry) codes {
	encoded := make([]byte, codeSize*len(entries))
	if len(entries) > maxKeysToCode {
		return codes(encoded)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, e := range entries {
		code, known := d.codes[e.key]
		if !known {
			code = d.add(e.key)
		}
		binary.LittleEndian.PutUint16(encoded[codeSize*i:], code)
	}
	return codes(encoded)
}

// add returns a new code for key, or noCode if the key does not fit. The caller holds d.mu.
func (d *dictionary) add(key string) uint16 {
	if len(key) > maxKeyLength || len(d.codes) == maxDictionaryKeys || d.textSize+len(key) > maxDictionaryText {
		return noCode
	}
	key = strings.Clone(key) // The key may be a substring of a whole report, which must not be kept alive.
	keys := append(*d.keys.Load(), key)
	d.keys.Store(&keys)
	d.codes[key] = uint16(len(keys) - 1) //nolint:gosec // The limit is checked above.
	d.textSize += len(key)
	return d.codes[key]
}

func (d *dictionary) key(code uint16) string { return (*d.keys.Load())[code] }

// codes is a list of codes in one string, each as two little-endian bytes.
type codes string

func (c codes) len() int { return len(c) / codeSize }

func (c codes) at(i int) uint16 { return uint16(c[codeSize*i]) | uint16(c[codeSize*i+1])<<8 }
