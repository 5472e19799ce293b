package host

// Exited describes the instance once its processes have gone: what would be started again.
func (in Instance) Exited() Instance {
	in.ID, in.PID, in.ticks = "not running", 0, 0
	in.Master, in.Workers, in.OldWorkers = nil, nil, nil
	if in.Container == "" {
		// A sandboxed service's view of the files went with it.
		in.Root = ""
	}
	return in
}
