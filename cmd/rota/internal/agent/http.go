package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/rota/rota/job"
)

// Request is what an HTTP job sends for each run.
type Request struct {
	URL string `json:"url"`
	// Method is POST by default.
	Method  string            `json:"method,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Body is sent unchanged, except that secrets are filled in. Default, for POST, PUT and PATCH: the
	// run as JSON, unless the job has ElasticJobContext.
	Body *string `json:"body,omitempty"`
}

// maxHeader is the longest value that is repeated in a header when the body holds
// the run. Servers commonly refuse 8 KiB of headers.
const maxHeader = 2 << 10

var (
	methods    = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	errURL     = errors.New("http.url: is not well formed")

	// client follows no redirect, so that URLs come only from the file. It reuses no
	// connection, since net/http repeats a GET when a reused one breaks.
	client = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
)

func (r *Request) method() string { return strings.ToUpper(cmp.Or(r.Method, http.MethodPost)) }

func (r *Request) check() error {
	address, err := url.Parse(r.URL)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errURL, withoutURL(err))
	case address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return errors.New("http.url: must start with http:// or https:// and a host")
	case strings.Contains(address.RawQuery, " "):
		return errors.New("http.url: write a space in the query as %20")
	case !slices.Contains(methods, r.method()):
		return fmt.Errorf("http.method: %q is not one of %s", r.Method, strings.Join(methods, ", "))
	}
	for name, value := range r.Headers {
		if !headerName.MatchString(name) || strings.ContainsFunc(value, unicode.IsControl) {
			return fmt.Errorf("http.headers: %q is not a header's name, or its value has a control character", name)
		}
	}
	return nil
}

func (j Job) call(ctx context.Context, run job.Run) error {
	request, err := j.request(ctx, run)
	if err != nil {
		return j.hidden.error(withoutURL(err))
	}
	var end tail
	body := j.hidden.writer(&end)
	if err := send(request, body); err != nil {
		body.flush()
		return end.explain(j.hidden.error(fmt.Errorf("%s %s: %w", request.Method, request.URL.Host, withCause(ctx, withoutURL(err)))))
	}
	return nil
}

// send reads the whole response, since a server may still be working until the response ends.
func send(request *http.Request, body io.Writer) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(body, response.Body)
	if code := response.StatusCode; code/100 != 2 {
		return fmt.Errorf("status %d %s", code, http.StatusText(code))
	}
	return err
}

func (j Job) request(ctx context.Context, run job.Run) (*http.Request, error) {
	method, body := j.HTTP.method(), ""
	runInBody := j.HTTP.Body == nil && !j.ElasticJobContext && slices.Contains([]string{"POST", "PUT", "PATCH"}, method)
	if runInBody {
		body = runJSON(run)
	} else if j.HTTP.Body != nil {
		body = *j.HTTP.Body
	}
	request, err := http.NewRequestWithContext(ctx, method, j.HTTP.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if runInBody {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range j.HTTP.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	for _, f := range fields(run) {
		// With + escaped too, decoders of paths and of forms both give the text back.
		if value := strings.ReplaceAll(url.PathEscape(f.text()), "+", "%2B"); !runInBody || len(value) <= maxHeader {
			request.Header.Set(f.header(), value)
		}
	}
	if j.ElasticJobContext {
		// Set would change the name's letter case.
		request.Header["shardingContext"] = []string{asciiJSON(elasticJobContext(run))}
	}
	return request, nil
}

// withoutURL keeps a token in the URL out of errors, which are stored in etcd.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
