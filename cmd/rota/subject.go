package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
)

// subject is the kind of thing that a name stands for.
type subject string

const (
	noSubject  subject = ""
	aJob       subject = "job"
	aQueue     subject = "queue"
	aNode      subject = "node"
	aNamespace subject = "namespace"
)

// hintTimeout bounds the reads behind a suggestion or a completion, which are optional.
const hintTimeout = 5 * time.Second

// names lists the names that exist.
func (s subject) names(ctx context.Context, client *rota.Client) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	switch s {
	case aJob:
		return client.JobNames(ctx)
	case aNamespace:
		return client.Namespaces(ctx)
	case aQueue:
		jobs, err := client.Jobs(ctx)
		for i := range jobs {
			if jobs[i].Queue {
				names = append(names, jobs[i].Spec.Name)
			}
		}
		return names, err
	case aNode:
		nodes, err := client.Nodes(ctx)
		for _, node := range nodes {
			names = append(names, node.ID)
		}
		return slices.Compact(names), err
	}
	return nil, nil
}

// notFoundError returns an error with suggestions if the operation's subject does not exist.
func (o *operation) notFoundError(of subject) error {
	names, err := of.names(o.ctx, o.client)
	if err != nil || slices.Contains(names, o.name) {
		return nil
	}
	hint := o.otherNamespaces()
	if len(names) > 0 {
		hint = suggest(of, o.name, names)
	}
	return exitf(exitNotFound, "there is no %s %q in namespace %q.%s", of, o.name, o.client.Namespace(), hint)
}

func suggest(of subject, name string, names []string) string {
	if near := typed.Near(name, names); len(near) > 0 {
		return fmt.Sprintf(" Did you mean %s %s?", of, display.Quoted(near))
	}
	return fmt.Sprintf(" Other %ss: %s.", of, display.Quoted(names))
}

// otherNamespaces says where else to look, if anywhere.
func (o *operation) otherNamespaces() string {
	all, _ := aNamespace.names(o.ctx, o.client) // A user with rights to one namespace may not list them.
	all = slices.DeleteFunc(all, func(name string) bool { return name == o.client.Namespace() })
	if len(all) == 0 {
		return ""
	}
	return suggest(aNamespace, o.client.Namespace(), all) + " See --namespace."
}

// emptyNotice returns a function that prints that the namespace has none of these things.
func (o *operation) emptyNotice(things string) func() {
	return func() { o.notef("Namespace %q has no %s.%s", o.client.Namespace(), things, o.otherNamespaces()) }
}

func addCompletion(cmd *cobra.Command, conn *connection, of subject) {
	complete := func(of subject, prefix string) ([]string, cobra.ShellCompDirective) {
		client, closeClient, err := conn.client(cmd.Context())
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		defer closeClient()
		names, _ := of.names(cmd.Context(), client)
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || display.Safe(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0 && of != noSubject:
			return complete(of, prefix)
		case len(args) == 1 && of == aQueue:
			return taskActionNames(), cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return complete(aNamespace, prefix)
	}))
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
