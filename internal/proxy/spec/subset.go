package spec

import (
	"strings"

	"fairway/internal/haproxy/syntax"
)

// treatment is what serve does with a keyword.
type treatment int

const (
	honoured treatment = iota
	// accepted has no effect here.
	accepted
	// warned has no effect either, but the operator may be counting on one.
	warned
	// httpOnly has no effect in mode tcp, as in HAProxy, and is refused on a page.
	httpOnly
	refused
)

// side is the half of a proxy that a keyword concerns. The other half does not judge it.
type side int

const (
	bothSides side = iota
	frontSide
	backSide
)

// rule is one row of the subset.
type rule struct {
	treatment treatment
	side      side
	// keywords are separated by commas. One that ends in * stands for all that start so.
	keywords string
	// note is published. Where there is a warning or a refusal, it is its text too.
	note string
}

func (r rule) names() []string {
	names := strings.Split(r.keywords, ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	return names
}

// scope is the keywords of one place in the file.
type scope struct {
	exact    map[string]rule
	prefixes []prefixRule
	names    []string
}

type prefixRule struct {
	prefix string
	rule
}

func newScope(rules []rule) *scope {
	s := &scope{exact: map[string]rule{}}
	for _, r := range rules {
		for _, name := range r.names() {
			if prefix, open := strings.CutSuffix(name, "*"); open {
				s.prefixes = append(s.prefixes, prefixRule{prefix, r})
				continue
			}
			s.exact[name] = r
			s.names = append(s.names, name)
		}
	}
	return s
}

// keyword is a rule with the name under which it was found. The name is the table's own text, so it
// is safe to print.
type keyword struct {
	name string
	rule
}

// longestKeyword is the number of words in "tcp-request content accept".
const longestKeyword = 3

// find returns the rule for the longest keyword that the words start with.
func (s *scope) find(words []syntax.Word) (keyword, bool) {
	var texts []string
	for _, w := range words[:min(len(words), longestKeyword)] {
		text, _, _ := strings.Cut(w.Text, "(")
		if strings.Contains(text, " ") {
			break
		}
		texts = append(texts, text)
	}
	for n := len(texts); n > 0; n-- {
		name := strings.Join(texts[:n], " ")
		if r, ok := s.exact[name]; ok {
			return keyword{name, r}, true
		}
		for _, p := range s.prefixes {
			if strings.Count(p.prefix, " ") == n-1 && strings.HasPrefix(name, p.prefix) {
				return keyword{p.prefix + "*", p.rule}, true
			}
		}
	}
	return keyword{}, false
}

// subset is the table of keywords, indexed.
type subset struct {
	sections, global, socket, proxy, bind, server, resolvers *scope
}

func newSubset() subset {
	return subset{
		sections: newScope(sectionRules), global: newScope(globalRules), socket: newScope(socketRules),
		proxy: newScope(proxyRules), bind: newScope(bindRules), server: newScope(serverRules), resolvers: newScope(resolverRules),
	}
}
