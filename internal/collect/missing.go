package collect

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"fairway/internal/evidence"
	"fairway/internal/host"
)

func missing(name, why, remedy string) evidence.Item {
	return evidence.Item{Name: name, Missing: why, Remedy: remedy}
}

// unreadable puts into words why the file at path, cited as name, could not be read.
func unreadable(name, path string, err error) evidence.Item {
	if obstacle, ok := errors.AsType[*host.Obstacle](err); ok {
		return missing(name, obstacle.Reason, obstacle.Remedy)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return missing(name, "permission to read it is denied", host.UseSudo)
	case errors.Is(err, syscall.ELOOP):
		return missing(name, "it is a symbolic link that leads back to itself", "name the real file")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		if target, err := os.Readlink(path); err == nil {
			return missing(name, "it is a symbolic link to "+target+", which does not exist", "name the real file")
		}
		return missing(name, "there is no such file or folder", "check the path")
	}
	return missing(name, "it cannot be read: "+cause(err).Error(), "check the path and the disk that holds it")
}

// special stands for a file that is never opened, since reading it could block or never end.
func special(name string, mode fs.FileMode) evidence.Item {
	switch {
	case mode&fs.ModeNamedPipe != 0:
		return missing(name, "it is a pipe, and reading it could wait for ever", "name it on the command line if something writes to it")
	case mode&fs.ModeSocket != 0:
		return missing(name, "it is a socket, not a file", "run fairway doctor with no path to ask the running HAProxy")
	}
	return missing(name, "it is a device, not a file", "save the text to a file, or pass - to read standard input")
}

// cause drops the path from an error, since the item's name is printed beside it.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
