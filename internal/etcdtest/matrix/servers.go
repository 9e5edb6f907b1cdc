package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// program is one of etcd's programs.
type program struct{ name, module string }

var (
	etcd    = program{"etcd", "go.etcd.io/etcd/server/v3"}
	etcdutl = program{"etcdutl", "go.etcd.io/etcd/etcdutl/v3"}
)

// fromModule builds a release. "go install" refuses to, as etcd's go.mod has replace directives.
func (p program) fromModule(version string) func() (string, error) {
	return func() (string, error) {
		return cached(version, p.name,
			[]string{"go", "mod", "init", "etcd"},
			[]string{"go", "get", p.module + "@" + version},
			[]string{"go", "build", "-mod=mod", "-o", p.name, p.module})
	}
}

// fromDebian unpacks Debian 12's etcd 3.4. That installs nothing and needs no root.
func fromDebian() (string, error) {
	return cached("v3.4", "usr/bin/etcd",
		[]string{"apt-get", "download", "etcd-server=3.4.*"},
		[]string{"sh", "-c", "dpkg-deb --extract etcd-server_*.deb ."})
}

// cached returns a program from the cache. If it is not there yet, the steps run in an
// empty folder, and must leave it at the path result.
func cached(version, result string, steps ...[]string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "rota-etcd", version)
	path := filepath.Join(dir, filepath.Base(result))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(dir, "work-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	fmt.Printf("=== making %s\n", path)
	for _, step := range steps {
		if err := command(work, step[0], step[1:]...).Run(); err != nil {
			return "", fmt.Errorf("%v: %w; you can also put a build of %s at %s", step, err, version, path)
		}
	}
	return path, os.Rename(filepath.Join(work, result), path)
}
