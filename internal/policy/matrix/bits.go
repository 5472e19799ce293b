package matrix

import (
	"encoding/binary"
	"iter"
	mathbits "math/bits"
	"slices"
)

// bits is a set of peers, by index. Those that are shared are never changed. nil is empty.
type bits []uint64

const wordSize = 64

func newBits(n int) bits { return make(bits, (n+wordSize-1)/wordSize) }

func (b bits) word(i int) uint64 {
	if b == nil {
		return 0
	}
	return b[i]
}

func (b bits) set(i int)      { b[i/wordSize] |= 1 << (i % wordSize) }
func (b bits) has(i int) bool { return b.word(i/wordSize)&(1<<(i%wordSize)) != 0 }

func (b bits) empty() bool {
	return !slices.ContainsFunc(b, func(word uint64) bool { return word != 0 })
}

func (b bits) meets(other bits) bool {
	for i := range min(len(b), len(other)) {
		if b[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

func (b bits) and(other bits) bits {
	if !b.meets(other) {
		return nil
	}
	both := make(bits, len(b))
	for i := range both {
		both[i] = b[i] & other[i]
	}
	return both
}

func (b bits) minus(other bits) bits {
	if !b.meets(other) {
		return b
	}
	rest := make(bits, len(b))
	for i := range rest {
		rest[i] = b[i] &^ other[i]
	}
	if rest.empty() {
		return nil
	}
	return rest
}

func (b bits) or(other bits) bits {
	if b == nil {
		return other
	}
	if other == nil {
		return b
	}
	either := slices.Clone(b)
	either.add(other)
	return either
}

// add changes b, which must not be shared.
func (b bits) add(other bits) {
	for i, word := range other {
		b[i] |= word
	}
}

func (b bits) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(i*wordSize + mathbits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// appendKey leaves out empty words, since most sets are sparse.
func (b bits) appendKey(key []byte) []byte {
	for i, word := range b {
		if word != 0 {
			key = binary.LittleEndian.AppendUint64(binary.AppendUvarint(key, uint64(i)+1), word)
		}
	}
	return append(key, 0)
}
