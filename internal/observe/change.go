package observe

import "time"

// Change is what an applied change did to a configuration, so that its undoing can be noticed.
type Change struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Command makes the change again.
	Command string        `json:"command"`
	Lines   []ChangedLine `json:"lines"`
}

// ChangedLine is one directive or server that a change removed, altered or added.
type ChangedLine struct {
	File string `json:"file"`
	// Section is such as "backend api", and Key such as "server cp2" or "timeout check".
	Section string `json:"section"`
	Key     string `json:"key"`
	// Before and After are the line's words with secrets masked. One of them may be empty.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}
