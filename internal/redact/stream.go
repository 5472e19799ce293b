package redact

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const (
	batchSize = 64 << 10
	// maxKeySize is how far a batch grows to keep a private key in one piece.
	maxKeySize = 1 << 20
	// MaxLine is the longest line that Copy keeps whole. Of a longer one it keeps the start.
	MaxLine = 16 << 20
)

// Copy writes the text of src to dst as Text would mask it, a few lines at a time.
// It returns what ended the reading apart from what ended the writing.
func (r *Redactor) Copy(dst io.Writer, src io.Reader) (readErr, writeErr error) {
	lines := bufio.NewReaderSize(src, batchSize)
	var batch []byte
	inKey := false
	for readErr == nil {
		start := len(batch)
		batch, readErr = r.appendLine(batch, lines)
		if i := bytes.LastIndex(batch[start:], []byte("-----BEGIN ")); i >= 0 {
			inKey = !bytes.Contains(batch[start+i:], []byte("-----END "))
			if inKey && start > 0 {
				// The key starts a batch, so that it has all of the room.
				if _, writeErr = io.WriteString(dst, r.Text(string(batch[:start]))); writeErr != nil {
					return nil, writeErr
				}
				batch = append(batch[:0], batch[start:]...)
			}
		} else if inKey {
			inKey = !bytes.Contains(batch[start:], []byte("-----END "))
		}
		if readErr != nil || len(batch) >= maxKeySize || len(batch) >= batchSize && !inKey {
			if _, writeErr = io.WriteString(dst, r.Text(string(batch))); writeErr != nil {
				return nil, writeErr
			}
			batch, inKey = batch[:0], false
		}
	}
	if errors.Is(readErr, io.EOF) {
		return nil, nil
	}
	return readErr, nil
}

func (r *Redactor) appendLine(batch []byte, lines *bufio.Reader) ([]byte, error) {
	start, cut := len(batch), false
	for {
		piece, err := lines.ReadSlice('\n')
		switch {
		case !cut:
			batch = append(batch, piece...)
		case err == nil:
			batch = append(batch, '\n')
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return batch, err
		}
		if !cut && len(batch)-start > MaxLine {
			// Masking comes first, since half a secret would no longer be recognised.
			masked := r.Text(string(batch[start : start+maxKeySize]))
			batch, cut = append(batch[:start], masked[:min(len(masked), batchSize)]...), true
		}
	}
}
