package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/alert"
	"github.com/rota/rota/cmd/rota/internal/agent/source"
	"github.com/rota/rota/rotaprom"
)

// monitor is the flags of "rota monitor", and the Sender of its alerts.
type monitor struct {
	conn                  *connection
	url, format, template string
	secret, metrics       string
	test                  bool
	alerts                alert.Config
	collector             rotaprom.Options

	out     io.Writer
	webhook *alert.Webhook
}

func monitorCommand() *cobra.Command {
	var m monitor
	cmd := &cobra.Command{
		Use:   "monitor",
		Short: "Alert on failed and overdue runs, and serve metrics",
		Long: `Watches a namespace from outside its nodes, so it still alerts when they are all down.
It reports failed, lost, overdue, parked and stuck runs, failed tasks, and an etcd that cannot
be read. Alerts are printed, and posted to the webhook if there is one.`,
		Example: `  ROTA_WEBHOOK=https://... rota monitor --namespace billing --format slack --metrics :9464`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 { // It may be the secret URL, so it is not quoted.
				return usagef(cmd, "monitor takes no arguments; give a URL as --webhook or ROTA_WEBHOOK")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := m.prepare(cmd); err != nil {
				return usageError(cmd, err)
			}
			if m.test {
				return m.sendOne(cmd.Context(), alert.Alert{Kind: "test", Detail: "alerts from rota monitor arrive here"})
			}
			return m.run(cmd.Context())
		},
	}
	m.conn = connectionFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&m.url, "webhook", "", "`URL` to post alerts to; the variable keeps it out of process lists [$ROTA_WEBHOOK]")
	flags.StringVar(&m.format, "format", "json", "the webhook's kind: json, slack, dingtalk, wecom or feishu")
	flags.StringVar(&m.secret, "webhook-secret", "", "`secret` with which to sign for dingtalk or feishu [$ROTA_WEBHOOK_SECRET]")
	flags.StringVar(&m.template, "template", "", "`file` with a Go template for the webhook's body")
	flags.BoolVar(&m.test, "test", false, "post one test message, and exit")
	flags.StringVar(&m.metrics, "metrics", "", "`address` on which to serve /metrics, such as :9464")
	flags.IntVar(&m.collector.MaxJobs, "max-jobs", 100, "how many jobs get a metric label of their own")
	flags.DurationVar(&m.alerts.Interval, "interval", 15*time.Second, "time between two checks of the namespace")
	flags.DurationVar(&m.alerts.Gap, "gap", time.Minute, "minimum time between two messages")
	flags.DurationVar(&m.alerts.Repeat, "repeat", 4*time.Hour, "how often to repeat the alert for a problem that continues")
	flags.DurationVar(&m.alerts.Unreachable, "unreachable", time.Minute, "how long etcd may be unreachable before an alert is sent")
	return cmd
}

func (m *monitor) prepare(cmd *cobra.Command) (err error) {
	if m.collector.MaxJobs <= 0 || min(m.alerts.Interval, m.alerts.Gap, m.alerts.Repeat, m.alerts.Unreachable) <= 0 {
		return errors.New("--interval, --gap, --repeat, --unreachable and --max-jobs must be positive")
	}
	if _, err := m.conn.config(); err != nil {
		return err
	}
	m.out, m.collector.MaxAge = cmd.OutOrStdout(), m.alerts.Interval
	m.alerts.Logger = stderrLogger(cmd)

	config := alert.WebhookConfig{
		URL:    cmp.Or(m.url, os.Getenv("ROTA_WEBHOOK")),
		Secret: cmp.Or(m.secret, os.Getenv("ROTA_WEBHOOK_SECRET")),
		Format: alert.Format(m.format),
	}
	if config.URL == "" {
		if m.test || m.template != "" || config.Secret != "" || cmd.Flags().Changed("format") || cmd.Flags().Changed("webhook") {
			return errors.New("there is no webhook to post to; set --webhook or ROTA_WEBHOOK")
		}
		return nil
	}
	if m.template != "" {
		if config.Template, err = source.Read(m.template); err != nil {
			return fmt.Errorf("--template: %w", err)
		}
		if config.Template == "" {
			return fmt.Errorf("--template: %s is empty", m.template)
		}
	}
	m.webhook, err = alert.NewWebhook(config)
	return err
}

func (m *monitor) run(ctx context.Context) error {
	surviveClosedOutput()
	etcd, err := m.dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	client, err := rota.NewClient(etcd, m.conn.namespace)
	if err != nil {
		return err
	}
	if m.metrics != "" {
		registry, routes := prometheus.NewRegistry(), http.NewServeMux()
		registry.MustRegister(rotaprom.Cluster(client, m.collector))
		routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		server, err := serveHTTP(m.metrics, routes)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer func() { _ = server.stop() }() // Prometheus notices if it ends early.
		_, _ = fmt.Fprintf(m.out, "Metrics are at %smetrics\n", server.url())
	}
	if names, err := client.JobNames(ctx); err == nil && len(names) == 0 {
		m.alerts.Logger.Warn("the namespace has no jobs; see --namespace")
	}
	_, _ = fmt.Fprintf(m.out, "Watching namespace %s. Ctrl-C stops it.\n", client.Namespace())
	return alert.Watch(ctx, client, m, m.alerts)
}

// dial alerts before it gives up, or a monitor that restarts during an outage would be silent.
func (m *monitor) dial(ctx context.Context) (*clientv3.Client, error) {
	for began := time.Now(); ; {
		etcd, err := m.conn.dial(ctx)
		if err == nil || ctx.Err() != nil {
			return etcd, err
		}
		if time.Since(began) >= m.alerts.Unreachable {
			return nil, errors.Join(err, m.sendOne(ctx, alert.Alert{Kind: alert.Unreachable, Detail: "the monitor cannot start: " + err.Error()}))
		}
		m.alerts.Logger.Warn("cannot connect to etcd; retrying", zap.Error(err))
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func (m *monitor) sendOne(ctx context.Context, a alert.Alert) error {
	a.At = time.Now().UTC()
	return m.Send(ctx, alert.Message{Namespace: m.conn.namespace, Alerts: []alert.Alert{a}})
}

// Send prints first, so that an alert shows even while the webhook is down.
func (m *monitor) Send(ctx context.Context, message alert.Message) error {
	for _, a := range message.Alerts {
		_, _ = fmt.Fprintln(m.out, a.At.Format(time.RFC3339), a)
	}
	if m.webhook == nil {
		return nil
	}
	return m.webhook.Send(ctx, message)
}
