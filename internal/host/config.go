package host

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/redact"
	"fairway/internal/source"
)

// MaxConfigSize is the size limit of one configuration file.
const MaxConfigSize = 64 << 20

// Read returns the file's content.
func (f File) Read() ([]byte, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	if f.edited != nil {
		return []byte(*f.edited), nil
	}
	file, err := os.OpenFile(f.HostPath, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxConfigSize+1))
	if syntax.TooLong(string(content)) {
		return nil, &Obstacle{syntax.ErrTooLong.Error(), "check that -f names a configuration"}
	}
	if len(content) > MaxConfigSize {
		return nil, &Obstacle{fmt.Sprintf("it is larger than %d MiB", MaxConfigSize>>20), "check that -f names a configuration"}
	}
	return content, err
}

// Config is a configuration as an instance would read it. It holds secrets: print none of it.
type Config struct {
	*config.Config
	// Complete says that every file was read.
	Complete bool

	env     Environment
	texts   map[string]string
	secret  map[string]bool
	secrets func() []string
}

// Load reads the files with the instance's environment, leaving out those that cannot be read.
func (in Instance) Load(files []File) Config {
	c := Config{Complete: true, env: in.Env, texts: map[string]string{}}
	var docs []*syntax.Document
	var secrets []string
	for _, f := range files {
		content, err := f.Read()
		if err != nil {
			c.Complete = false
			continue
		}
		text := string(content)
		c.texts[f.HostPath] = text
		docs = append(docs, syntax.Parse(source.NewFile(f.HostPath, text).Whole()))
		secrets = append(secrets, redact.ConfigSecrets(text)...)
	}
	env := config.Environment{Variables: map[string]config.Value{}, Complete: in.Env.Known()}
	for _, entry := range in.Env.list() {
		name, value, _ := strings.Cut(entry, "=")
		env.Variables[name] = config.Value{Text: value}
	}
	c.Config, c.secret = config.Load(docs, env), usedAsSecrets(docs)
	for name, value := range env.Variables {
		if value.Text != "" && c.Secret(name) {
			// One variable may hold both halves of "user:password".
			_, password, _ := strings.Cut(value.Text, ":")
			secrets = append(secrets, value.Text, password)
		}
	}
	slices.Sort(secrets)
	secrets = slices.DeleteFunc(slices.Compact(secrets), func(s string) bool { return s == "" })
	c.secrets = func() []string { return slices.Clone(secrets) }
	return c
}

// Secrets are the passwords and keys in the files and the environment.
func (c Config) Secrets() []string { return c.secrets() }

// Secret reports whether a variable is a secret: by its name, its value, or where it is used.
func (c Config) Secret(name string) bool {
	value, _ := c.env.Lookup(name)
	return redact.SecretName(name) || c.secret[name] || redact.Line(value) != value
}

// usedAsSecrets finds the variables that stand where a password does, directly or through setenv.
func usedAsSecrets(docs []*syntax.Document) map[string]bool {
	secret := map[string]bool{}
	for _, doc := range slices.Backward(docs) {
		for _, line := range slices.Backward(doc.Lines) {
			feedsSecret := (line.Is("setenv") || line.Is("presetenv")) && secret[line.Word(1)]
			for i, word := range line.Words {
				for _, v := range word.Variables {
					if feedsSecret || maskedAt(line, i, v) {
						secret[v.Name] = true
					}
				}
			}
		}
	}
	return secret
}

// maskedAt reports whether a value in the variable's place would be masked.
func maskedAt(line *syntax.Line, index int, v syntax.Variable) bool {
	const marker, maxWords = "Xq7Marker9Zk", 64
	var words []string
	for i, word := range line.Words[:min(len(line.Words), maxWords)] {
		text := word.Text
		if i == index {
			value := marker
			if line.Is("stats", "auth") && !strings.Contains(text, ":") {
				value = "user:" + marker
			}
			text = text[:v.Start] + value + text[v.End:]
		}
		words = append(words, syntax.Quote(text))
	}
	return index < maxWords && !strings.Contains(redact.Line(strings.Join(words, " ")), marker)
}

func (c Config) redactor() *redact.Redactor { return redact.New(c.Secrets()...) }
