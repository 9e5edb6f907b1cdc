package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/rota/rota"

var (
	// pureImports is all that a pure package may import from outside this module.
	pureImports = regexp.MustCompile(`^(bytes|cmp|context|encoding/(json|binary)|errors|fmt|hash/fnv|iter|maps|math(/bits)?|net/url|` +
		`regexp|slices|sort|strconv|strings|sync(/atomic)?|time(/tzdata)?|unicode.*|github.com/robfig/cron/v3)$`)
	impureCalls = regexp.MustCompile(`^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|context\.With(Timeout|Deadline).*|fmt\.Print.*)$`)
)

// layer is a row of the table in architecture.md.
type layer struct {
	row  int
	pure bool
}

type layers map[string]layer

func readLayers(t *testing.T) layers {
	page, err := os.ReadFile("architecture.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| Packages | Pure |")
	table, _, _ = strings.Cut(table, "\n\n")
	all := layers{}
	for row, line := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(line, "|")
		for name := range strings.SplitSeq(cells[1], ",") {
			dir := strings.Trim(name, " `")
			if dir == "rota" {
				dir = "."
			}
			require.DirExists(t, path.Join("..", dir))
			all[dir] = layer{row, strings.TrimSpace(cells[2]) == "yes"}
		}
	}
	return all
}

// of returns the folder that the table lists for a package: its own, or the nearest above it.
func (all layers) of(dir string) (listed string, ok bool) {
	for listed = dir; ; listed = path.Dir(listed) {
		if _, ok = all[listed]; ok || path.Dir(listed) == "." {
			return listed, ok
		}
	}
}

func TestImportsPointDownTheTableAndPurePackagesArePure(t *testing.T) {
	all, root := readLayers(t), os.DirFS("..")
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == "bench" || name == ".git" || path.Base(name) == "testdata" {
			return fs.SkipDir
		}
		if err == nil && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") {
			checkFile(t, all, name)
		}
		return err
	}))
}

func checkFile(t *testing.T, all layers, name string) {
	own, listed := all.of(path.Dir(name))
	require.True(t, listed, "architecture.md does not list the package of %s", name)
	file, err := parser.ParseFile(token.NewFileSet(), path.Join("..", name), nil, parser.SkipObjectResolution)
	require.NoError(t, err)

	pure := all[own].pure
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		dir, inModule := strings.CutPrefix(imported, module)
		other, _ := all.of(path.Join(".", dir))
		switch {
		case inModule && other != own && all[other].row <= all[own].row:
			t.Errorf("%s imports %s, which is not below it in the table", name, imported)
		case pure && inModule && !all[other].pure, pure && !inModule && !pureImports.MatchString(imported):
			t.Errorf("%s must be pure, and imports %s", name, imported)
		}
	}
	if !pure {
		return
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			t.Errorf("%s must be pure, and starts a goroutine", name)
		case *ast.SelectorExpr:
			if pkg, ok := node.X.(*ast.Ident); ok && impureCalls.MatchString(pkg.Name+"."+node.Sel.Name) {
				t.Errorf("%s must be pure, and uses %s.%s", name, pkg.Name, node.Sel.Name)
			}
		}
	}
}
