// Typecheck checks packages and their tests from source, for the GOOS in its argument. For a second
// system that takes a tenth of the time of go vet, which first compiles all that they import.
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: typecheck GOOS PACKAGE...")
	}
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax, Tests: true, Env: append(os.Environ(), "GOOS="+os.Args[1], "CGO_ENABLED=0"),
	}, os.Args[2:]...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
}
