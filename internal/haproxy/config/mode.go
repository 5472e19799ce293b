package config

import "fairway/internal/source"

// ToTCPMode puts the proxy in mode tcp, with the log format that goes with it.
func (p *Proxy) ToTCPMode() []source.Edit {
	if p.Mode.Value == "tcp" {
		return nil
	}
	edits := p.Section.Set("mode", "tcp")
	if line := p.Section.Find("option", "httplog"); line != nil {
		edits = append(edits, Replace(line.At(), "option tcplog")...)
	}
	return edits
}
