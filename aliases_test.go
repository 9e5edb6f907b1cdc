package rota_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// go doc shows no fields for an alias, so its comment must link to where they are.
func TestEachAliasLinksToItsDefinition(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	require.NoError(t, err)
	aliases := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			decl, ok := node.(*ast.GenDecl)
			if !ok || decl.Tok != token.TYPE {
				continue
			}
			if spec := decl.Specs[0].(*ast.TypeSpec); spec.Assign.IsValid() {
				aliases++
				assert.Contains(t, decl.Doc.Text(), "["+types.ExprString(spec.Type)+"]", spec.Name.Name)
			}
		}
	}
	require.Positive(t, aliases)
}
