package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// compileWithClient compiles the library as a program does that holds the etcd client at an older
// version. It leaves out rotatest and the command line, whose embedded server needs its own client.
func compileWithClient(version string) error {
	dir, err := os.MkdirTemp("", "rota-client-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	modfile := "-modfile=" + filepath.Join(dir, "go.mod")
	edit := []string{"mod", "edit", modfile}
	for _, module := range []string{"api", "client", "client/pkg"} {
		edit = append(edit, fmt.Sprintf("-replace=go.etcd.io/etcd/%[1]s/v3=go.etcd.io/etcd/%[1]s/v3@%[2]s", module, version))
	}
	build := []string{"build", modfile, "-mod=mod", ".", "./alert", "./console", "./rotaotel", "./rotaprom"}
	for _, args := range [][]string{edit, build} {
		if err := command(".", "go", args...).Run(); err != nil {
			return fmt.Errorf("compile with etcd client %s: %w", version, err)
		}
	}
	return nil
}
