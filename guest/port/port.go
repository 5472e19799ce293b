// Package port is the protocol on the virtio port between the host and the guest's agent.
package port

import (
	"bufio"
	"encoding/gob"
	"io"
)

// Request is a shell script to run as root.
type Request struct {
	Script string
	// Args become $1 and onward.
	Args  []string
	Stdin []byte
}

// Reply is what became of a Request.
type Reply struct {
	Stdout, Stderr string
	Status         int
}

// Send writes one message. Each stands alone, so that the host may reconnect between any two.
func Send[M Request | Reply](w io.Writer, message M) error {
	return gob.NewEncoder(w).Encode(message)
}

// Receive reads one message.
func Receive[M Request | Reply](r io.Reader) (M, error) {
	var message M
	err := gob.NewDecoder(bufio.NewReader(r)).Decode(&message)
	return message, err
}
