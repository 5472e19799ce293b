package lab

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"
)

// Traffic is a steady stream of requests, each on a new connection.
type Traffic struct {
	cancel context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	sent     int
	failures []error
}

// StartTraffic requests /version from HOST:PORT as the admin, until Stop or the end of the test.
func (p *PKI) StartTraffic(t testing.TB, address string) *Traffic {
	ctx, cancel := context.WithCancel(context.Background())
	traffic := &Traffic{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(traffic.done)
		client := p.AdminClient()
		for ; ctx.Err() == nil; pause(ctx, 10*time.Millisecond) {
			traffic.record(getOK(client, "https://"+address+"/version"))
		}
	}()
	t.Cleanup(func() { traffic.Stop() })
	return traffic
}

func (tr *Traffic) record(err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.sent++
	if err != nil {
		tr.failures = append(tr.failures, err)
	}
}

// Sent counts the requests that have ended so far.
func (tr *Traffic) Sent() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.sent
}

// Stop lets the request in flight end, and returns the errors of all that failed.
func (tr *Traffic) Stop() []error {
	tr.cancel()
	<-tr.done
	return tr.failures
}

func getOK(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return nil
}
