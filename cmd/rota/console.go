package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/agent/source"
	"github.com/rota/rota/console"
)

func consoleCommand() *cobra.Command {
	var listen, tokensFile string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console and its JSON API",
		Long: `Serves the console of a namespace until Ctrl-C. It makes a random token for an
operator, and prints a link that holds it.

For tokens that survive a restart, and for other roles, give --tokens a YAML file:

  on-call:   {role: operator, token: ...}
  checkout:  {role: service, token: ...}
  wallboard: {role: viewer, token: ...}

It speaks plain HTTP, so put it behind a proxy with TLS unless it listens on loopback.`,
		Args: cobra.NoArgs,
	}
	connection := connectionFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:7070", "`address` to serve on")
	cmd.Flags().StringVar(&tokensFile, "tokens", "", "YAML `file` of callers, in place of the random token")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		authorize, fragment := randomToken()
		if cmd.Flags().Changed("tokens") {
			if authorize, err = readTokens(tokensFile); err != nil {
				return exitf(exitUsage, "--tokens: %w", err)
			}
			fragment = ""
		}
		client, closeClient, err := connection.client(cmd.Context())
		if err != nil {
			return err
		}
		defer closeClient()
		server, err := serveConsole(listen, client, authorize)
		if err != nil {
			return fmt.Errorf("%w (see --listen)", err)
		}
		if !server.address.IP.IsLoopback() {
			cmd.PrintErrln("rota: this address is not loopback, and tokens cross the network unencrypted unless a proxy adds TLS")
		}
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "The console of namespace %q is at %s\n", client.Namespace(), server.url()+fragment)
		select {
		case <-cmd.Context().Done():
		case <-server.ended:
		}
		return server.stop()
	}
	return cmd
}

// randomToken admits one operator, and returns the end of the link that carries the token.
func randomToken() (_ console.Authorizer, fragment string) {
	token := rand.Text()
	authorize, _ := console.Tokens(map[string]console.Caller{token: {Name: "console", Role: console.Operator}}) // It is long enough.
	return authorize, "#token=" + token
}

func readTokens(path string) (console.Authorizer, error) {
	text, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	documents, err := source.Documents(text)
	if err != nil {
		return nil, lineOnly(err)
	} else if len(documents) != 1 {
		return nil, errors.New("the file must hold one mapping of names to {role: ..., token: ...}")
	}
	var entries map[string]struct{ Role, Token string }
	if err := source.NewDecoder(yaml.DisallowUnknownField()).DecodeFromNode(documents[0], &entries); err != nil {
		return nil, lineOnly(source.Explain(err))
	}
	callers := map[string]console.Caller{}
	for name, entry := range entries {
		if other, taken := callers[entry.Token]; taken && entry.Token != "" {
			return nil, fmt.Errorf("%q and %q have the same token", name, other.Name)
		}
		callers[entry.Token] = console.Caller{Name: name, Role: console.Role(strings.ToLower(entry.Role))}
	}
	return console.Tokens(callers)
}

// lineOnly keeps only a YAML error's line, because after a typo the error could quote a token.
func lineOnly(err error) error {
	if cause, ok := errors.AsType[source.LineError](err); ok {
		return fmt.Errorf(`line %d: expected NAME: {role: ROLE, token: "TOKEN"}, with each name once`, cause.Line)
	}
	return err
}

func serveConsole(address string, client *rota.Client, authorize console.Authorizer) (*webServer, error) {
	handler, err := console.New(client, authorize)
	if err != nil {
		return nil, err
	}
	return serveHTTP(address, handler)
}

func consoleFlag(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "console", "127.0.0.1:0", "the console's `address`, or \"\" for none; port 0 picks a free port")
}

// localConsole serves the console of an etcd that this command has started.
func localConsole(address, endpoint, namespace string, role func() console.Role) (link string, stop func(), err error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	if err != nil {
		return "", nil, err
	}
	client, err := rota.NewClient(etcd, namespace)
	if err != nil {
		return "", nil, errors.Join(err, etcd.Close())
	}
	authorize, fragment := randomToken()
	server, err := serveConsole(address, client, func(r *http.Request) console.Caller {
		caller := authorize(r)
		if caller.Role != "" {
			caller.Role = role()
		}
		return caller
	})
	if err != nil {
		return "", nil, errors.Join(fmt.Errorf("%w (see --console)", err), etcd.Close())
	}
	return server.url() + fragment, func() { _, _ = server.stop(), etcd.Close() }, nil
}
