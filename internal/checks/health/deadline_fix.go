package health

import (
	"fmt"
	"time"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

const twiceTheSlowest = "Wait twice as long as the slowest answer."

// twice doubles a time as the report prints it, to a whole second.
func twice(d time.Duration) time.Duration {
	return (2*d.Round(100*time.Millisecond) + time.Second - 1).Truncate(time.Second)
}

// longerDeadlines gives the server's backend deadlines of twice the latency.
func longerDeadlines(server *model.Server, worst model.Latency, advice string) check.Fix {
	b, before := server.Backend, server.Deadlines()
	reply, connect := max(before.Reply.Value, twice(worst.Reply)), twice(worst.Connect)
	if before.Shared && b.API != "" || reply < time.Second {
		reply = max(reply, patientReply)
	}
	slowConnect := worst.Connect > before.Connect.Value/2
	if !b.Seen() || before.Unknown() {
		settings := "timeout check to " + config.FormatDuration(reply)
		if slowConnect {
			settings = "inter and timeout connect to " + config.FormatDuration(connect) + ", and " + settings
		}
		return check.Fix{Summary: advice + " Set " + settings + "."}
	}
	var edits []source.Edit
	if reply > before.Reply.Value || before.Shared {
		edits = b.Section.Set("timeout check", config.FormatDuration(reply))
	}
	if before.Connect.Value < hastyLimit {
		slowConnect, connect = true, max(connect, patientReply/2)
	}
	will := server.ServerOptions
	if slowConnect {
		short := b.Where(func(s *model.Server) bool { return s.Line != nil && s.Inter.Value < connect })
		inter := func(s *config.Server) source.Span { return s.Inter.At }
		edits = append(edits, config.SetServerOption(model.Configs(short), inter, "inter "+config.FormatDuration(connect))...)
		will.Inter.Value = max(will.Inter.Value, connect)
	}
	// Once there is a timeout check, timeout connect limits the handshake too.
	if t := b.Timeouts.Connect.Value; t > 0 && t < connect && (slowConnect || before.Shared) {
		edits = append(edits, b.Section.Set("timeout connect", config.FormatDuration(connect))...)
	}
	return check.Fix{Edits: edits, Summary: fmt.Sprintf("%s A server whose handlers hang is then marked DOWN in %s, not %s.",
		advice, phrase.Duration(will.TimeToDown(reply)), phrase.Duration(server.TimeToDown(before.Reply.Value)))}
}
