package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser's memory grows with the square of the depth, and of a key's length
// times the keys below it.
const (
	maxDepth = 64
	maxKey   = 1024
)

// unicodeSpace finds the special spaces that a paste from a web page leaves before or after a key.
var unicodeSpace = regexp.MustCompile(`(?m)^[ -]*([\w.-]+:[\x{a0}\x{3000}]|[\x{a0}\x{3000}][ \x{a0}\x{3000}]*[\w.-]+:)`)

// Documents parses YAML and returns its documents, except the empty ones. Every scalar but null is
// a string. Decode them with NewDecoder.
func Documents(text string) ([]ast.Node, error) {
	if at := unicodeSpace.FindStringIndex(text); at != nil {
		return nil, fmt.Errorf("line %d: has a no-break or wide space where YAML needs a plain one", lineOf(text, at[0]))
	}
	tokens := lexer.Tokenize(text)
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.IntegerType, token.BinaryIntegerType, token.OctetIntegerType, token.HexIntegerType,
			token.FloatType, token.InfinityType, token.NanType, token.BoolType:
			t.Type = token.StringType
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if depth > maxDepth || t.Type == token.SequenceEntryType && t.Position.Column > 4*maxDepth {
			return nil, fmt.Errorf("line %d: is nested too deeply", t.Position.Line)
		}
		if t.NextType() == token.MappingValueType && len(t.Value) > maxKey {
			return nil, fmt.Errorf("line %d: a key is longer than %d bytes", t.Position.Line, maxKey)
		}
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, Explain(err)
	}
	// Each call of a custom unmarshaler walks all the tokens that it can reach, which
	// would make decoding quadratic.
	for _, t := range tokens {
		t.Prev, t.Next = nil, nil
	}
	var documents []ast.Node
	for _, document := range file.Docs {
		if body := document.Body; body != nil && body.Type() != ast.DirectiveType && body.Type() != ast.NullType {
			for _, node := range ast.Filter(ast.MappingType, body) {
				mergeFirst(node.(*ast.MappingNode))
			}
			documents = append(documents, body)
		}
	}
	return documents, nil
}

// mergeFirst lets a mapping's own keys win over those of "<<" wherever that key appears, as YAML
// says. The decoder takes the last.
func mergeFirst(mapping *ast.MappingNode) {
	if i := slices.IndexFunc(mapping.Values, func(v *ast.MappingValueNode) bool { return v.Key.IsMergeKey() }); i > 0 {
		mapping.Values[0], mapping.Values[i] = mapping.Values[i], mapping.Values[0]
	}
}

// NewDecoder returns a decoder for the nodes of one document.
func NewDecoder(options ...yaml.DecodeOption) *yaml.Decoder {
	// The parser has refused true duplicates. Those left override a merged key.
	return yaml.NewDecoder(strings.NewReader(""), append(options, yaml.AllowDuplicateMapKey())...)
}

// Explain gives a YAML error its line, and drops the excerpt, which may hold a secret.
func Explain(err error) error {
	cause, ok := errors.AsType[yaml.Error](err)
	if !ok || cause.GetToken() == nil {
		return err
	}
	line, message := cause.GetToken().Position.Line, cause.GetMessage()
	unquoted := strings.Contains(message, "'@'") || strings.Contains(message, "alias")
	for t := cause.GetToken(); t != nil && t.Position.Line == line; t = t.Prev {
		unquoted = unquoted || t.Type == token.AliasType
	}
	if unquoted {
		message += "; put quotes around a value that starts with * or @"
	}
	return LineError{line, message}
}

// LineError is a YAML error. Its message may still quote a key or an alias.
type LineError struct {
	Line    int
	message string
}

func (e LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.message) }
