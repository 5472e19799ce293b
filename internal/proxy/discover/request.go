package discover

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"syscall"

	"fairway/internal/proxy/status"
)

// maxBytes bounds an answer and the cache. The list of three servers takes about 1 KiB.
const maxBytes = 1 << 20

var errForbidden = errors.New(`403 Forbidden: the kubeconfig's user must be allowed to list or get endpointslices in the namespace "default"`)

type source struct {
	path   string
	decode func([]byte) ([]netip.AddrPort, error)
}

// sources are three ways to the same list, since kube-proxy may only list slices, and a kubelet
// may only get Endpoints. A label would not do: others can put it on slices of their own.
func sources() []source {
	const slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	return []source{
		{slices + "?fieldSelector=metadata.name%3Dkubernetes", decodeSliceList},
		{slices + "/kubernetes", decodeSlice},
		{"/api/v1/namespaces/default/endpoints/kubernetes", decodeEndpoints},
	}
}

func (f *Follower) askOne(ctx context.Context, server string) ([]netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	for i, source := range sources()[f.source:] {
		body, err := f.get(ctx, server+source.path)
		if errors.Is(err, errForbidden) {
			continue
		}
		if err != nil {
			return nil, err
		}
		f.source += i
		return source.decode(body)
	}
	return nil, errForbidden
}

func (f *Follower) get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "fairway-serve")
	response, err := f.caller.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := readBounded(response.Body)
	// The body of a refusal is not quoted, because it may repeat what was sent.
	switch code := response.StatusCode; code {
	case http.StatusOK:
		return body, err
	case http.StatusForbidden:
		return nil, errForbidden
	case http.StatusUnauthorized:
		return nil, errors.New("401 Unauthorized: the kubeconfig's credentials are wrong or have expired")
	default:
		return nil, errors.New(strconv.Itoa(code) + " " + http.StatusText(code))
	}
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBytes>>20)
	}
	return data, err
}

// reason words a failure without what differs from one attempt to the next, such as a local port,
// the time, or whether a close arrived as a reset.
func reason(err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "its certificate has expired or is not yet valid"
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Name + " does not resolve"
	}
	for _, closed := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, closed) {
			return "it closed the connection"
		}
	}
	if os.IsTimeout(err) || errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return status.OneLine(err.Error())
}
