package logs

import "strings"

// readSELinux reads denials from the audit log, the kernel and setroubleshoot.
func (r *reader) readSELinux(m *message) bool {
	text := m.text
	record := startsWithAny(text, "type=", "node=") && strings.Contains(text, "msg=audit(")
	if !record && !containsAny(text, "avc: ", "SELinux is preventing ") || !m.framed && looksLikeCode(text) {
		return false
	}
	if at := r.jsonTime(scalar(upTo(after(text, "audit("), ":"))); at != 0 && !m.dated {
		r.clock.advance(at)
		m.stamp, m.dated = r.clock.stamp(at, r.number), true
	}
	e := m.event(SELinuxDenied)
	switch {
	case strings.Contains(text, "name_bind"):
		e.Fault, e.Port = NameBind, leadingNumber(after(text, " src="))
	case strings.Contains(text, "name_connect"):
		e.Fault, e.Port = NameConnect, leadingNumber(after(text, " dest="))
	}
	subject := upTo(after(text, "SELinux is preventing "), " ")
	if subject != "" {
		e.Port = leadingNumber(after(text, " port "))
	} else if strings.Contains(text, " denied ") {
		subject = upTo(after(text, "comm="), " ") + upTo(after(text, "scontext="), " ")
	}
	if e.Fault == "" || !isHAProxy(subject) || strings.Contains(text, "permissive=1") {
		return record || strings.Contains(text, "scontext=")
	}
	e.PID = leadingNumber(after(text, " pid="))
	// setroubleshoot retells, some seconds later, what the audit line said.
	if n := len(r.events.recent); e.PID == 0 && n > 0 {
		for _, earlier := range r.events.recent[max(0, n-16):] {
			if earlier.Kind == e.Kind && earlier.Fault == e.Fault && earlier.Port == e.Port && within(&earlier.Event, &e, episodeGap) {
				return true
			}
		}
	}
	r.add(e)
	return true
}
