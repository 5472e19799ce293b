package host

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Verdict is what haproxy -c said.
type Verdict struct {
	// Valid goes by the exit code, since newer versions print nothing on success.
	Valid bool
	// Output has its secrets masked.
	Output string
}

// Validate runs haproxy -c as the instance would on a reload: with its binary, environment, folder
// and flags. The paths, as HAProxy sees them, stand in for its ConfigPaths; nil means those.
// An error is an *Obstacle: no verdict could be had, which says nothing about the configuration.
func (in Instance) Validate(ctx context.Context, paths []string) (Verdict, error) {
	if paths != nil {
		in.ConfigPaths = paths
	}
	args := append([]string{"-c"}, in.checkFlags...)
	for _, file := range in.ConfigPaths {
		args = append(args, "-f", file)
	}
	byHand := "run haproxy " + strings.Join(args, " ")
	elsewhere := &Obstacle{"HAProxy sees other files than this host does, as in a container", byHand + " in the container, and pass the output"}
	files := in.ConfigFiles()
	for _, f := range files {
		if obstacle, ok := errors.AsType[*Obstacle](f.Err); ok {
			return Verdict{}, obstacle
		}
		if f.HostPath != f.Path {
			return Verdict{}, elsewhere
		}
	}
	cfg := in.Load(files)
	if !in.Env.Known() && len(cfg.Variables) > 0 {
		remedy := UseSudo
		if os.Geteuid() == 0 {
			remedy = byHand + " with those variables set, and pass the output"
		}
		return Verdict{}, &Obstacle{"the configuration uses variables, and HAProxy's environment could not be read", remedy}
	}
	result, err := in.run(ctx, in.Binary, cmp.Or(in.Cwd, "/"), args...)
	if err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{Valid: result.exitCode == 0, Output: cfg.redactor().Text(result.output)}
	alerts := alertLines(result.output)
	const refused, nothingToServe = 1, 2
	switch {
	case verdict.Valid, result.exitCode == nothingToServe:
	case result.exitCode != refused:
		first, _, _ := strings.Cut(verdict.Output, "\n")
		return Verdict{}, &Obstacle{in.Binary + " did not get as far as the configuration (" + first + ")", "check that HAProxy is installed properly"}
	case !result.asRoot && all(alerts, lacksPermission):
		if os.Geteuid() == 0 {
			return Verdict{}, &Obstacle{"the user that HAProxy runs as may not read all of its files", byHand + " as the user who starts it, and pass the output"}
		}
		return Verdict{}, &Obstacle{"permission to read the files that HAProxy loads is denied", UseSudo}
	case in.Root != "" && all(alerts, in.namesPrivateFile):
		return Verdict{}, elsewhere
	case in.Cwd == "" && all(alerts, namesRelativeFile):
		return Verdict{}, &Obstacle{"the folder in which HAProxy was started cannot be seen", byHand + " in that folder, and pass the output"}
	}
	return verdict, nil
}

// alertLines are the reasons for a refusal, without the lines that sum them up.
func alertLines(output string) []string {
	var alerts []string
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "[ALERT]") && !strings.Contains(line, "Error(s) found in") && !strings.Contains(line, "Fatal errors found") {
			alerts = append(alerts, line)
		}
	}
	return alerts
}

func all(alerts []string, holds func(string) bool) bool {
	return len(alerts) > 0 && !slices.ContainsFunc(alerts, func(alert string) bool { return !holds(alert) })
}

// namedFiles are the absolute paths in an alert, less the "[file:line]" that says where it arose.
func namedFiles(alert string) []string {
	words := strings.FieldsFunc(alert, func(r rune) bool { return strings.ContainsRune(" \t\n'\"<>(),", r) })
	words = slices.DeleteFunc(words, func(word string) bool { return word[0] != '/' })
	for i, word := range words {
		words[i] = strings.TrimRight(word, ".:")
	}
	return words
}

// lacksPermission also tries the files itself, since HAProxy does not always say why one failed to load.
func lacksPermission(alert string) bool {
	const readable = 4
	return strings.Contains(alert, "Permission denied") || slices.ContainsFunc(namedFiles(alert), func(file string) bool {
		if os.Geteuid() != 0 {
			return errors.Is(syscall.Access(file, readable), fs.ErrPermission)
		}
		info, err := os.Stat(file)
		return err == nil && info.Mode().Perm()&readable == 0
	})
}

func (in Instance) namesPrivateFile(alert string) bool {
	return slices.ContainsFunc(namedFiles(alert), func(file string) bool {
		seen, _ := in.HostPath(file)
		_, err := os.Stat(seen)
		return seen != file && !errors.Is(err, fs.ErrNotExist)
	})
}

func namesRelativeFile(alert string) bool {
	failedToOpen := func(phrase string) bool { return strings.Contains(alert, phrase) }
	return len(namedFiles(alert)) == 0 && slices.ContainsFunc([]string{"No such file", "unable to load", "failed to open", "opening file"}, failedToOpen)
}
