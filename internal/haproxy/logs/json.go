package logs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// scalar is a JSON string or number, or the array of bytes in which the journal puts a message
// that has control characters. Any other value is empty.
type scalar string

func (s *scalar) UnmarshalJSON(b []byte) error {
	var raw []byte
	switch {
	case b[0] == '"' && bytes.IndexByte(b, '\\') < 0:
		*s = scalar(b[1 : len(b)-1])
	case b[0] == '"':
		return json.Unmarshal(b, (*string)(s))
	case b[0] == '[' && json.Unmarshal(b, &raw) == nil:
		*s = scalar(raw)
	case isDigit(b[0]) || b[0] == '-':
		*s = scalar(b)
	}
	return nil
}

// record holds the fields of every JSON log format that is read.
type record struct {
	// Docker.
	Log    *scalar `json:"log"`
	Stream scalar  `json:"stream"`
	Time   scalar  `json:"time"`
	// The journal. Log shippers use "message" too, and keys match in any case.
	Message    scalar `json:"message"`
	Realtime   scalar `json:"__REALTIME_TIMESTAMP"`
	Identifier scalar `json:"SYSLOG_IDENTIFIER"`
	Comm       scalar `json:"_COMM"`
	SyslogPID  scalar `json:"SYSLOG_PID"`
	PID        scalar `json:"_PID"`
	Timestamp  scalar `json:"timestamp"`
	Shipped    scalar `json:"@timestamp"`
	// klog and zap.
	TS     scalar `json:"ts"`
	Msg    scalar `json:"msg"`
	Err    scalar `json:"err"`
	Error  scalar `json:"error"`
	Logger scalar `json:"logger"`
	Name   scalar `json:"name"`
	// A log-format that writes JSON, with the names that HAProxy's manual gives the fields.
	Termination  scalar `json:"termination_state"`
	ClientIP     scalar `json:"client_ip"`
	ClientPort   scalar `json:"client_port"`
	Frontend     scalar `json:"frontend"`
	FrontendName scalar `json:"frontend_name"`
	Backend      scalar `json:"backend"`
	BackendName  scalar `json:"backend_name"`
	Server       scalar `json:"server"`
	ServerName   scalar `json:"server_name"`
	Status       scalar `json:"status"`
	StatusCode   scalar `json:"status_code"`
	Bytes        scalar `json:"bytes_read"`
	Tw, Tc       scalar
	Tt, Ta       scalar
	ProcessConns scalar `json:"actconn"`
	FrontConns   scalar `json:"feconn"`
	ServerConns  scalar `json:"srv_conn"`
	Retries      scalar `json:"retries"`
}

// peelJSON opens a line that is a JSON record, or a JSON string as jq prints it.
func (r *reader) peelJSON(e *envelope) (peeled, whole bool) {
	text := bytes.TrimSpace(e.text)
	if text[0] == '"' {
		var inner string
		if text[len(text)-1] != '"' || json.Unmarshal(text, &inner) != nil {
			return false, true
		}
		// Source code has such lines too, so the string must start as a log line does.
		_, level := splitLevel(inner)
		if !level && !new(traffic).parse([]byte(inner)) {
			return false, true
		}
		e.text = []byte(inner)
		return true, true
	}
	var rec record
	if text[len(text)-1] != '}' || json.Unmarshal(text, &rec) != nil {
		return false, true
	}
	at := r.jsonTime(cmp.Or(rec.Realtime, rec.Time, rec.TS, rec.Shipped, rec.Timestamp))
	switch {
	case rec.Log != nil && at != 0:
		e.date(at)
		line, final := strings.CutSuffix(string(*rec.Log), "\n")
		e.text = r.stripColour([]byte(line))
		stream := 0
		if rec.Stream == "stderr" {
			stream = 1
		}
		return true, r.join(e, stream, final || rec.Stream == "")
	case rec.Termination != "":
		e.date(at)
		r.addJSONTraffic(&rec, e)
		return true, false
	case rec.Realtime != "":
		e.text, e.framed = r.stripColour([]byte(rec.Message)), true
		e.program = []byte(cmp.Or(rec.Identifier, rec.Comm))
		e.pid = leadingNumber(string(cmp.Or(rec.SyslogPID, rec.PID)))
	case rec.Msg != "" && rec.TS != "":
		e.text, e.framed = []byte(rec.klogText()), true
	case rec.Message != "" && (at != 0 || new(traffic).parse([]byte(rec.Message))):
		e.text = []byte(rec.Message)
	default:
		return false, true
	}
	e.date(at)
	return true, true
}

// klogText writes a structured message as klog's text format has it.
func (rec *record) klogText() string {
	text := strings.TrimSpace(string(rec.Msg))
	for _, field := range [][2]scalar{{"logger", rec.Logger}, {"name", rec.Name}, {"err", cmp.Or(rec.Err, rec.Error)}} {
		if field[1] != "" {
			text += fmt.Sprintf(" %s=%q", field[0], field[1])
		}
	}
	return text
}

// jsonTime reads an ISO time, or seconds, milliseconds or microseconds since 1970.
func (r *reader) jsonTime(s scalar) instant {
	if at, n := r.clock.isoTime([]byte(s)); n > 0 {
		return at
	}
	value, _ := strconv.ParseFloat(string(s), 64)
	for _, perSecond := range []float64{1, 1e3, 1e6} {
		if seconds := value / perSecond; seconds > 1e8 && seconds < 7e9 {
			return instant(value*(1e6/perSecond)+0.5) * instant(time.Microsecond)
		}
	}
	return 0
}

func (r *reader) addJSONTraffic(rec *record, e *envelope) {
	number := func(s scalar) int64 {
		n, _, _ := signed([]byte(s), 0)
		return n
	}
	frontend, backend := cmp.Or(rec.FrontendName, rec.Frontend), cmp.Or(rec.BackendName, rec.Backend)
	status := cmp.Or(rec.StatusCode, rec.Status)
	t := traffic{
		client: []byte(strings.TrimSuffix(string(rec.ClientIP+":"+rec.ClientPort), ":")),
		path:   []byte(frontend + " " + backend + "/" + cmp.Or(rec.ServerName, rec.Server)),
		http:   number(status) != 0, status: number(status),
		silent: rec.Bytes == "0", redispatched: strings.HasPrefix(string(rec.Retries), "+"),
		measures: measures{
			queued: number(rec.Tw), connect: number(rec.Tc), total: number(cmp.Or(rec.Tt, rec.Ta)),
			bytes: number(rec.Bytes), retries: number(rec.Retries), process: number(rec.ProcessConns),
			frontend: number(rec.FrontConns), server: number(rec.ServerConns),
		},
	}
	copy(t.end[:], rec.Termination+"-")
	if e.at != 0 {
		r.clock.advance(e.at)
	}
	r.addTraffic(&t, e)
}
