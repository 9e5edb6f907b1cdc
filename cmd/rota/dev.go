package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rota/rota/console"
	"github.com/rota/rota/internal/embedded"
)

func devCommand() *cobra.Command {
	var config embedded.Config
	var consoleAddress, namespace string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run an etcd and a console on this machine, for development",
		Long: `Runs a one-member etcd until Ctrl-C, and keeps its data in a folder for next time.
It has no authentication, so it listens only on loopback.

It also prints a link to the console of one namespace.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := embedded.Start(config)
			if err != nil {
				return fmt.Errorf("%w (see --listen and --data-dir)", err)
			}
			defer server.Close()
			output := fmt.Sprintf("etcd is listening on %s, with its data in %s. Ctrl-C stops it.\n", server.Endpoint(), config.Dir)
			if consoleAddress != "" {
				link, stop, err := localConsole(consoleAddress, server.Endpoint(), namespace, func() console.Role { return console.Operator })
				if err != nil {
					return err
				}
				defer stop()
				output += fmt.Sprintf("The console of namespace %q (see --namespace) is at %s\n", namespace, link)
			}
			_, _ = fmt.Fprint(cmd.OutOrStdout(), output)
			select {
			case <-cmd.Context().Done():
				return nil
			case <-server.Stopped():
				return errors.New("etcd stopped unexpectedly")
			}
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:2379", "loopback address for clients")
	cmd.Flags().StringVar(&config.Dir, "data-dir", ".rota-dev", "folder that keeps the data")
	consoleFlag(cmd, &consoleAddress)
	cmd.Flags().StringVar(&namespace, "namespace", cmp.Or(os.Getenv(variableFor("namespace")), "default"),
		"the namespace that the console shows [$ROTA_NAMESPACE]")
	return cmd
}
