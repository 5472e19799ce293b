package stat

import "time"

// CheckStatus is HAProxy's code for the result of a health check.
type CheckStatus string

// The check results, as the check_status column spells them.
const (
	SocketError CheckStatus = "SOCKERR"
	L4OK        CheckStatus = "L4OK"
	L4Timeout   CheckStatus = "L4TOUT"
	L4Failed    CheckStatus = "L4CON"
	L6OK        CheckStatus = "L6OK"
	L6Timeout   CheckStatus = "L6TOUT"
	L6Invalid   CheckStatus = "L6RSP"
	L7OK        CheckStatus = "L7OK"
	L7Timeout   CheckStatus = "L7TOUT"
	L7Invalid   CheckStatus = "L7RSP"
	L7Status    CheckStatus = "L7STS"
)

// Check is the result of one health check. Status is empty where none is known.
type Check struct {
	Status CheckStatus `json:"status"`
	// Code is the HTTP status, if there was one.
	Code int `json:"code,omitempty"`
	// Info is HAProxy's detail, such as "Connection refused".
	Info     string        `json:"info,omitempty"`
	Duration time.Duration `json:"duration_ns"`
}

// Passed reports whether the check is known to have succeeded.
func (c Check) Passed() bool {
	switch c.Status {
	case L4OK, L6OK, L7OK, "L7OKC", "PROCOK":
		return true
	}
	return false
}

// Failed reports whether the check is known to have failed.
func (c Check) Failed() bool { return c.Status != "" && !c.Passed() }
