package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/elasticjob"
	"github.com/rota/rota/job/schedule"
)

func importCommand() *cobra.Command {
	var im importer
	from := &cobra.Command{
		Use:   "elasticjob FILE",
		Short: "Convert the jobs of a Spring Boot YAML or properties file",
		Long: `Reads elasticjob.jobs from a Spring Boot file. It writes jobs.yaml, for rota agent,
with the script and HTTP jobs, and jobs.go with the specs of the rest, and lists
what it could not carry over. It exits 1 if it had to leave a job out.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return im.run(args[0], cmd.OutOrStdout()) },
	}
	flags := from.Flags()
	flags.StringVar(&im.options.TimeZone, "time-zone", "", "the JVM's time `zone`, for jobs that name none")
	flags.StringSliceVar(&im.options.Profiles, "profile", nil, "active Spring profiles, if the file has parts for some")
	flags.StringVarP(&im.dir, "out", "o", ".", "`folder` to write to")
	flags.StringVar(&im.pkg, "package", "jobs", "package `name` of jobs.go")
	flags.BoolVar(&im.force, "force", false, "replace jobs.yaml and jobs.go if they exist")
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Convert another scheduler's jobs",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(from)
	return cmd
}

type importer struct {
	options  elasticjob.Options
	dir, pkg string
	force    bool
}

// importedFile is written only if it has jobs.
type importedFile struct {
	path string
	text []byte
	jobs int
}

func (im importer) run(input string, out io.Writer) error {
	if !token.IsIdentifier(im.pkg) || im.pkg == "_" {
		return fmt.Errorf("--package %q is not a Go package name", im.pkg)
	}
	if _, err := schedule.LoadZone(im.options.TimeZone); err != nil {
		return fmt.Errorf("--time-zone: %w", err)
	}
	result, err := elasticjob.Import(input, im.options)
	if err != nil {
		return err
	}
	yamlText, yamlErr := result.YAML()
	goText, goErr := result.Go(im.pkg)
	files := []importedFile{
		{filepath.Join(im.dir, "jobs.yaml"), yamlText, len(result.Agent)},
		{filepath.Join(im.dir, "jobs.go"), goText, len(result.Classes)},
	}
	if err := cmp.Or(yamlErr, goErr, im.mayWrite(files[0], input), im.mayWrite(files[1], input)); err != nil {
		return err
	}
	for _, file := range files {
		if err := im.write(file, out); err != nil {
			return err
		}
	}
	printImportList(out, "To check:", result.Notes)
	printImportList(out, "Left out:", result.LeftOut)
	if n := len(result.LeftOut); n > 0 {
		return fmt.Errorf("left out %d of %d jobs", n, n+len(result.Agent)+len(result.Classes))
	}
	return nil
}

// mayWrite is called for both files first, so that neither is written if one is refused.
func (im importer) mayWrite(file importedFile, input string) error {
	existing, err := os.Stat(file.path)
	if file.jobs == 0 || errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if source, err := os.Stat(input); err == nil && os.SameFile(source, existing) {
		return fmt.Errorf("%s is the file being imported; choose another folder with --out", file.path)
	}
	if !im.force {
		return fmt.Errorf("%s exists; choose another folder with --out, or replace it with --force", file.path)
	}
	return nil
}

func (im importer) write(file importedFile, out io.Writer) error {
	if file.jobs == 0 {
		return nil
	}
	if err := os.MkdirAll(im.dir, 0o777); err != nil {
		return err
	}
	mode := os.O_EXCL
	if im.force {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(file.path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(file.text)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote %s. Jobs: %d.\n", file.path, file.jobs)
	return err
}

func printImportList(out io.Writer, title string, items []string) {
	if len(items) > 0 {
		_, _ = fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, item := range items {
		_, _ = fmt.Fprintf(out, "  - %s\n", item)
	}
}
