// Package host finds the HAProxy instances of this machine, and reads, asks and validates them.
// It changes nothing.
package host

// Instance is one HAProxy: a master with its workers, a daemon, or a service that is not running.
type Instance struct {
	// ID names the instance to the user, such as "pid 812".
	ID string
	// PID is the master or the lone process, or 0 if HAProxy is not running.
	PID int
	// Root is the prefix under which its files are reached, or "" if it shares our mount namespace.
	Root string
	// SharesNetwork says that its addresses mean the same to us as to it.
	SharesNetwork bool
}
