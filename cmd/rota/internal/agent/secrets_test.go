package agent

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const token = `s3cr+t/&" $1 ${B}`

// withEnv reads a file of one job, whose last keys are given.
func withEnv(keys string, env map[string]string) (Job, error) {
	jobs, err := Parse(`jobs: [{name: pay, schedule: "@daily", ` + keys + `}]`)
	if err != nil {
		return Job{}, err
	}
	err = fillSecrets(jobs, func(name string) string { return env[name] })
	return jobs[0], err
}

func TestSecretsAreFilledInAsData(t *testing.T) {
	env := map[string]string{"A": token + "\r\n", "B": "other", "BASE": "https://h:8443/api", "DOC": `{"a": 1}`}
	const escaped = "s3cr%2Bt%2F%26%22%20%241%20%24%7BB%7D"
	typed := func(kind string) map[string]string { return map[string]string{"content-type": kind} }
	for keys, want := range map[string]Request{
		`http: {url: "http://h/${A}", headers: {X: "${A}"}}`:                    {URL: "http://h/${A}", Headers: map[string]string{"X": "${A}"}},
		`secrets: [A], http: {url: "http://h", headers: {X: "k ${A} ${B} $A"}}`: {URL: "http://h", Headers: map[string]string{"X": "k " + token + " ${B} $A"}},
		`secrets: [A, BASE], http: {url: "${BASE}/x?k=${A}"}`:                   {URL: "https://h:8443/api/x?k=" + escaped},
		`secrets: [A], http: {url: "http://me:${A}@h"}`:                         {URL: "http://me:" + escaped + "@h"},
		`secrets: [A], http: {url: "http://h", body: "k ${A}"}`:                 {URL: "http://h", Body: new("k " + token)},

		`secrets: [A], http: {url: "http://h", headers: {content-type: application/json}, body: '"${A}"'}`: {
			URL: "http://h", Headers: typed("application/json"), Body: new(`"s3cr+t/\u0026\" $1 ${B}"`)},
		`secrets: [DOC], http: {url: "http://h", headers: {content-type: application/json}, body: "${DOC}"}`: {
			URL: "http://h", Headers: typed("application/json"), Body: new(`{"a": 1}`)},
		`secrets: [A], http: {url: "http://h", headers: {content-type: application/x-www-form-urlencoded}, body: "k=${A}"}`: {
			URL: "http://h", Headers: typed("application/x-www-form-urlencoded"), Body: new("k=" + escaped)},
		`secrets: [A], http: {url: "http://h", headers: {content-type: text/xml}, body: "<k>${A}</k>"}`: {
			URL: "http://h", Headers: typed("text/xml"), Body: new("<k>s3cr+t/&amp;&#34; $1 ${B}</k>")},
	} {
		j, err := withEnv(keys, env)
		require.NoError(t, err, keys)
		require.Equal(t, want, *j.HTTP, keys)
	}
	j, err := withEnv(`secrets: [A], command: [sh, -c, 'echo "${B}" "$A"'], env: {X: "${A}", Y: "${B}${B}"}`, env)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"X": token, "Y": "${B}${B}"}, j.Env)
	require.Equal(t, []string{"B"}, j.Unlisted())
}

func TestJobsThatShareAnAnchorKeepTheirOwnSecrets(t *testing.T) {
	jobs, err := Parse(`
x-call: &call {schedule: "@daily", http: {url: "http://h", headers: {X: "${A}"}}}
jobs: [{<<: *call, name: a, secrets: [A]}, {<<: *call, name: b}]`)
	require.NoError(t, err)
	require.NoError(t, fillSecrets(jobs, func(string) string { return token }))
	require.Equal(t, []string{token, "${A}"}, []string{jobs[0].HTTP.Headers["X"], jobs[1].HTTP.Headers["X"]})
	require.NotEmpty(t, jobs[1].hidden)
}

func TestBadSecretsAreNamedAndNotShown(t *testing.T) {
	env := map[string]string{"A": "s3cr3t", "LINES": "s3cr\n3t", "URL": "http://h:s3cr3t/", "BLANK": " \n"}
	for keys, reason := range map[string]string{
		`secrets: [UNSET], command: [a]`:                                      `job "pay": secrets: the variable UNSET is not set`,
		`secrets: [BLANK], command: [a]`:                                      "BLANK is not set, or is empty",
		`secrets: ["A=s3cr3t"], command: [a]`:                                 "must list the names",
		`secrets: [A], command: [curl, "${A}"]`:                               `in a shell write "$A"`,
		`secrets: [A], command: [a], param: "${A}"`:                           "${A} is a secret",
		`secrets: [A], http: {url: "http://h", headers: {X: "$A"}}`:           "http has no ${A}",
		`secrets: [A], http: {url: "${A}"}`:                                   "with A filled in: http.url: must start with http://",
		`secrets: [URL], http: {url: "${URL}"}`:                               "with URL filled in: http.url: is not well formed",
		`secrets: [LINES], http: {url: "http://h", headers: {X: "${LINES}"}}`: "control character",
	} {
		_, err := withEnv(keys, env)
		require.ErrorContains(t, err, reason, keys)
		require.NotContains(t, err.Error(), "s3cr", keys)
	}
}

func TestAServerThatEchoesSecretsDoesNotLeakThem(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintf("%s %q %s %s:%s %s", r.RequestURI, r.Header.Get("X"), body, user, password, r.Header.Get("Authorization")), http.StatusForbidden)
	}))
	defer server.Close()
	j, err := withEnv(`secrets: [A, HOOK], http: {url: "${HOOK}?k=${A}", headers: {X: "${A}", Content-Type: application/json}, body: '["${A}"]'}`,
		map[string]string{"A": token, "HOOK": strings.Replace(server.URL, "//", "//me:pw@", 1) + "/hook/s3cr3t-in-the-path"})
	require.NoError(t, err)
	require.ErrorContains(t, j.Handler(nil, nil)(t.Context(), sampleRun), `status 403 Forbidden: /hook/***?k=*** "***" ["***"] me:*** Basic ***`)
}

// The alphabet is small so that secrets overlap each other, and themselves.
func TestMaskingDoesNotDependOnHowOutputIsSplit(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		word := func(n int) string {
			text := make([]byte, n)
			for i := range text {
				text[i] = "abc"[random.IntN(3)]
			}
			return string(text)
		}
		secrets, text := []string{word(2 + random.IntN(3)), word(1 + random.IntN(6))}, word(random.IntN(80))
		covered := []byte(text)
		for _, secret := range secrets {
			for at := range text {
				if strings.HasPrefix(text[at:], secret) {
					copy(covered[at:], strings.Repeat("#", len(secret)))
				}
			}
		}
		var got strings.Builder
		w := newMask(secrets).writer(&got)
		for rest := text; rest != ""; {
			n := min(len(rest), random.IntN(7))
			_, _ = io.WriteString(w, rest[:n])
			rest = rest[n:]
		}
		w.flush()
		require.Equal(t, stretches.ReplaceAllString(string(covered), "***"), got.String(), "seed %d", seed)
	}
}

var stretches = regexp.MustCompile(`#+`)

func TestSecretsAreHiddenAsOtherLanguagesEscapeThem(t *testing.T) {
	hidden := newMask([]string{`Zq9/pä"s+w&K 😀'7`})
	for writer, text := range map[string]string{
		"Python's JSON": `Zq9/p\u00e4\"s+w&K \ud83d\ude00'7`,
		"PHP's JSON":    `Zq9\/p\u00e4\"s+w&K \ud83d\ude00'7`,
		".NET's JSON":   `Zq9/p\u00E4\u0022s\u002Bw\u0026K \uD83D\uDE00\u00277`,
		"Python's URL":  `Zq9/p%C3%A4%22s%2Bw%26K%20%F0%9F%98%80%277`,
		".NET's form":   `Zq9%2fp%c3%a4%22s%2bw%26K+%f0%9f%98%80%277`,
		"Python's HTML": `Zq9/pä&quot;s+w&amp;K 😀&#x27;7`,
		"PHP's HTML":    `Zq9/pä&quot;s+w&amp;K 😀&#039;7`,
		"JSON in JSON":  `Zq9/p\u00e4\\\"s+w\\u0026K \ud83d\ude00'7`,
		"URL in URL":    `Zq9%252Fp%25C3%25A4%2522s%252Bw%2526K%2520%25F0%259F%2598%2580%25277`,
		"Python's repr": `Zq9/p\xc3\xa4"s+w&K \xf0\x9f\x98\x80\'7`,
	} {
		for _, size := range []int{1, 3, 100} {
			var got strings.Builder
			w := hidden.writer(&got)
			for part := range slices.Chunk([]byte("<"+text+"> Zq9/"), size) {
				_, _ = w.Write(part)
			}
			w.flush()
			require.Equal(t, "<***> Zq9/", got.String(), writer)
		}
	}
}

// The stored failure drops NUL bytes, which would turn UTF-16 back into the secret.
func TestASecretInUTF16IsHidden(t *testing.T) {
	for _, text := range []string{"=\x00p\x00w\x001\x00;\x00", "\x00=\x00p\x00w\x001\x00;"} {
		var end tail
		w := newMask([]string{"pw1"}).writer(&end)
		_, _ = io.WriteString(w, text)
		w.flush()
		require.EqualError(t, end.explain(io.EOF), "EOF: =***;")
	}
}
