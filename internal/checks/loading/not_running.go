package loading

import (
	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/phrase"
)

func notRunning() check.Check {
	return check.Check{ID: notRunningID, Needs: []check.Need{check.Startup}, Run: stopped}
}

func stopped(site *model.Site) []check.Finding {
	if !site.Life.Stopped {
		return nil
	}
	f := check.Finding{Subject: "process haproxy", Faults: append(noListenerFaults(), logs.Closed, logs.StreamCut)}
	f.Rate(check.Error, check.Observed)
	f.Quote(site.Life.StoppedBy)
	f.Title = "HAProxy is not running"
	f.Cause = "Nothing listens on its ports, so clients are refused."
	if site.Host == nil && len(site.Life.Alerts) == 0 && len(site.Events(logs.LoadFailed)) == 0 && !f.QuoteComplaint(site) {
		f.Rate(check.Warning, check.Inferred)
		f.Title, f.Cause = "The log ends with HAProxy stopping", "It shows no later start."
	}
	f.Fix = check.Fix{
		Summary:  "Read why it stopped, and start it.",
		Commands: []string{"journalctl -u haproxy -n 30", validateCommand(site), "systemctl start haproxy"},
	}
	return []check.Finding{f}
}

func validateCommand(site *model.Site) string {
	command := "haproxy -c"
	for _, file := range site.Files {
		if file.Loaded {
			command += " -f " + phrase.ShellWord(file.Name)
		}
	}
	if command == "haproxy -c" {
		return command + " -f /etc/haproxy/haproxy.cfg"
	}
	return command
}
