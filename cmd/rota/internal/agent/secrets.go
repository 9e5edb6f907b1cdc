package agent

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	reference    = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)
)

// references returns the NAME of each ${NAME} in the texts.
func references(texts ...string) (names []string) {
	for _, found := range reference.FindAllString(strings.Join(texts, "\n"), -1) {
		names = append(names, nameIn(found))
	}
	return names
}

func nameIn(reference string) string { return reference[len("${") : len(reference)-len("}")] }

// secretPlaces returns the texts into which secrets can go.
func (j Job) secretPlaces() []string {
	if j.HTTP == nil {
		return slices.Collect(maps.Values(j.Env))
	}
	texts := append(slices.Collect(maps.Values(j.HTTP.Headers)), j.HTTP.URL)
	if j.HTTP.Body != nil {
		texts = append(texts, *j.HTTP.Body)
	}
	return texts
}

// Unlisted returns the names that look like secrets, but stay as text since Secrets
// does not list them.
func (j Job) Unlisted() []string { return j.unlisted }

func (j Job) checkSecrets() error {
	for _, name := range j.Secrets {
		switch {
		case !variableName.MatchString(name):
			// It may be the secret itself, so it is not quoted.
			return errors.New("secrets: must list the names of variables, such as API_TOKEN")
		case slices.Contains(references(j.Command...), name):
			return fmt.Errorf(`command: ${%s} is not filled in here, where ps would show it; the command inherits the variable, so in a shell write "$%[1]s"`, name)
		case slices.Contains(references(append([]string{j.Param, j.Description, j.Dir}, j.ShardParams...)...), name):
			return fmt.Errorf("${%s} is a secret, which can go only in env, http.url, http.headers and http.body", name)
		case j.HTTP != nil && !slices.Contains(references(j.secretPlaces()...), name):
			return fmt.Errorf("secrets: lists %s, but http has no ${%[1]s}", name)
		}
	}
	return nil
}

// fillSecrets puts the secrets' values into valid jobs.
func fillSecrets(jobs []Job, getenv func(string) string) error {
	var values []string
	for i, j := range jobs {
		own := map[string]string{}
		for _, name := range j.Secrets {
			// A value that was read from a file often keeps its line end.
			own[name] = strings.TrimRight(getenv(name), "\r\n")
			if strings.TrimSpace(own[name]) == "" {
				return fmt.Errorf("job %q: secrets: the variable %s is not set, or is empty", j.Name, name)
			}
			values, j.variables = append(values, own[name]), append(j.variables, name+"="+own[name])
		}
		jobs[i] = j.withSecrets(own)
		if err := jobs[i].checkWork(); err != nil {
			if errors.Is(err, errURL) { // The parser's reason quotes the URL.
				err = errURL
			}
			return fmt.Errorf("job %q, with %s filled in: %w", j.Name, strings.Join(j.Secrets, ", "), err)
		}
		if j.HTTP != nil {
			values = append(values, j.HTTP.basicCredentials(jobs[i].HTTP)...)
		}
		unlisted := slices.DeleteFunc(references(j.secretPlaces()...), func(name string) bool { return own[name] != "" })
		jobs[i].unlisted = slices.Compact(slices.Sorted(slices.Values(unlisted)))
	}
	hidden := newMask(values)
	for i := range jobs {
		jobs[i].hidden = hidden
	}
	return nil
}

// basicCredentials returns the text of the header that net/http makes of a user and password
// in the URL, if a secret went into the URL.
func (r *Request) basicCredentials(filled *Request) []string {
	address, err := url.Parse(filled.URL)
	if err != nil || address.User == nil || filled.URL == r.URL {
		return nil
	}
	password, _ := address.User.Password()
	return []string{base64.StdEncoding.EncodeToString([]byte(address.User.Username() + ":" + password))}
}

// withSampleSecrets lets the rest of a job be checked without the environment.
func (j Job) withSampleSecrets() Job {
	samples := map[string]string{}
	for _, name := range j.Secrets {
		samples[name] = "0"
		if j.HTTP != nil && strings.HasPrefix(j.HTTP.URL, "${"+name+"}") {
			samples[name] = "http://host"
		}
	}
	return j.withSecrets(samples)
}

// withSecrets returns a copy, since jobs that share a YAML anchor may share its maps.
func (j Job) withSecrets(values map[string]string) Job {
	fill := func(text string, escape func(string) string) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			if value, listed := values[nameIn(found)]; listed {
				return escape(value)
			}
			return found
		})
	}
	fillMap := func(texts map[string]string) map[string]string {
		texts = maps.Clone(texts)
		for key, text := range texts {
			texts[key] = fill(text, unescaped)
		}
		return texts
	}
	j.Env = fillMap(j.Env)
	if j.HTTP == nil {
		return j
	}
	r := *j.HTTP
	r.Headers = fillMap(r.Headers)
	// A secret at the start is the URL, or its base. Any other is a value within it.
	base := leadingReference(r.URL)
	r.URL = fill(base, strings.TrimSpace) + fill(r.URL[len(base):], escapeURL)
	if r.Body != nil {
		r.Body = new(fill(*r.Body, r.bodyEscape()))
	}
	j.HTTP = &r
	return j
}

func leadingReference(text string) string {
	if first := reference.FindString(text); strings.HasPrefix(text, first) {
		return first
	}
	return ""
}

// bodyEscape returns how to escape a secret for the body's Content-Type: JSON, a form or XML.
// Other types are not escaped, and neither is a body that is only a secret.
func (r *Request) bodyEscape() func(string) string {
	if body := strings.TrimSpace(*r.Body); body == leadingReference(body) {
		return unescaped
	}
	for name, value := range r.Headers {
		switch header := strings.ToLower(name + ":" + value); {
		case !strings.HasPrefix(header, "content-type:"):
		case strings.Contains(header, "json"):
			return escapeJSON
		case strings.Contains(header, "x-www-form-urlencoded"):
			return escapeURL
		case strings.Contains(header, "xml"):
			return html.EscapeString
		}
	}
	return unescaped
}

func unescaped(text string) string { return text }

// escapeURL suits every part of a URL, and forms.
func escapeURL(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return string(quoted[1 : len(quoted)-1])
}
