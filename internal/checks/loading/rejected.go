package loading

import (
	"regexp"
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
	"fairway/internal/source"
)

func rejected() check.Check {
	return check.Check{ID: "config-rejected", Needs: []check.Need{check.Startup}, Explains: loadSymptoms(), Run: otherAlerts}
}

// alertPlace is the file and line with which an alert starts.
var alertPlace = regexp.MustCompile(`^(parsing )?\[[^\]]*:\d+\] ?: `)

// otherAlerts passes on whatever HAProxy complained of that no other check has accounted for.
func otherAlerts(site *model.Site) []check.Finding {
	var found []check.Finding
	for _, alert := range site.Life.Alerts {
		reason := alertPlace.ReplaceAllString(alert.Detail, "")
		repeated := slices.ContainsFunc(found, func(f check.Finding) bool {
			return strings.HasSuffix(f.Title, reason) || strings.HasPrefix(reason, "Failed to initialize server")
		})
		if alert.Kind == logs.SELinuxDenied || repeated || len(found) == maxProblems {
			continue
		}
		f := check.Finding{Subject: "process haproxy", Echo: alert.Cite, Faults: noListenerFaults()}
		f.Rate(check.Error, check.Observed)
		f.Title = "HAProxy refuses to load: " + reason
		f.Cause = "These are HAProxy's own words."
		f.Fix = check.Fix{Summary: "Correct what it names, and test the file before loading it.", Commands: []string{validateCommand(site)}}
		if at := site.Locate(alert); site.Host != nil && alert.Kind == logs.ConfigAlert || stillThere(at, alert) {
			f.Point(at)
		} else if !at.IsZero() {
			f.Cause += " The line that they name is different in the file given, so the file may have been mended since."
		}
		if _, port := splitLogged(alert.Address); alert.Fault == logs.PermissionDenied && port > 0 && port < firstUnprivilegedPort {
			f.Cause = "Only root, or a process with CAP_NET_BIND_SERVICE, may bind a port below 1024."
			f.Fix = check.Fix{Summary: "Start HAProxy as root and let its user directive drop privileges, or grant it that capability."}
		}
		if strings.Contains(reason, "could not resolve address") {
			f.Cause = "HAProxy looks up every server's name when it loads, and one that fails stops it."
			f.Fix.Summary = "Correct the name or its DNS record. With init-addr last,libc,none on the server, HAProxy starts without it."
		}
		f.Quote(alert.Cite)
		found = append(found, f)
	}
	return found
}

// stillThere reports whether the line has a word that the alert repeats.
func stillThere(line source.Span, alert logs.Event) bool {
	if line.IsZero() {
		return false
	}
	return slices.ContainsFunc(syntax.Parse(line).Lines[0].Words, func(w syntax.Word) bool {
		return len(w.Text) > 2 && strings.Contains(alert.Cite.Text, w.Text)
	})
}
