package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// consoleLink is what a command printed of its console.
type consoleLink struct {
	t          *testing.T
	url, token string
}

func (in *invocation) awaitConsole() consoleLink {
	match := in.await(`(http://127\.0\.0\.1:\d+/)(?:#token=(\S+))?`)
	return consoleLink{in.t, match[1], match[2]}
}

func (c consoleLink) with(token string) consoleLink { return consoleLink{c.t, c.url, token} }

func (c consoleLink) call(method, path string, status int) string {
	c.t.Helper()
	request, err := http.NewRequest(method, c.url+"api/v1/"+path, nil)
	require.NoError(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	require.NoError(c.t, err)
	require.Equal(c.t, status, reply.StatusCode, "%s", body)
	return string(body)
}

func tokensFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "tokens.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConsoleRequiresAToken(t *testing.T) {
	t.Parallel()
	skipWithoutSignals(t)
	dev := invoke(t, "dev", "--listen", anyPort, "--namespace", "billing")
	endpoint := dev.await(listening)[1]
	ofDev := dev.awaitConsole()
	assert.Contains(t, ofDev.call(http.MethodGet, "status", http.StatusOK), `"namespace":"billing"`)
	ofDev.with("").call(http.MethodGet, "jobs", http.StatusUnauthorized)

	command := invoke(t, "console", "--endpoints", endpoint, "--dial-timeout=1m", "--listen", anyPort)
	random := command.awaitConsole()
	assert.Contains(t, random.call(http.MethodGet, "status", http.StatusOK), `"role":"operator"`)
	random.with("").call(http.MethodGet, "jobs", http.StatusUnauthorized)
	random.with(ofDev.token).call(http.MethodGet, "jobs", http.StatusUnauthorized)
	require.NoError(t, command.cmd.Process.Signal(os.Interrupt))
	assert.Zero(t, command.wait(), command.stderr.String())

	const digits = "00000000000000000042"
	file := tokensFile(t, "\uFEFFwallboard:\r\n  role: Viewer\r\n  token: "+digits+" \r\n")
	filed := invoke(t, "console", "--endpoints", endpoint, "--dial-timeout=1m", "--listen", anyPort, "--tokens", file).awaitConsole()
	assert.Empty(t, filed.token)
	assert.Contains(t, filed.with(digits).call(http.MethodGet, "status", http.StatusOK), `{"name":"wallboard","role":"viewer"}`)

	invoke(t, "console", "--endpoints", endpoint, "--dial-timeout=1m", "--listen=").requireRefusal("missing port")
	assert.True(t, strings.HasPrefix(consoleCommand().Flag("listen").DefValue, "127.0.0.1:"))
}

func TestConsoleRefusesBadTokens(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-some-length"
	for text, reason := range map[string]string{
		"":                                   "one mapping",
		"{}":                                 "no tokens",
		"a: {role: viewer}":                  "has 0 characters",
		"a: {token: " + secret + "}":         "not viewer, service or operator",
		"a: {rol: x, token: " + secret:       "line 1",
		"a: {rol: x, token: " + secret + "}": "line 1",
		// Typos that make the token a key, an alias or a part of the role.
		"a: {role: viewer, " + secret + "}":                                                    "line 1",
		"a:\n  role: viewer\n  token: *" + secret:                                              "line 3",
		"a:\n  role: viewer\n    " + secret:                                                    "not viewer, service or operator",
		"a: {role: viewer, token: " + secret + "}\nb: {role: operator, token: " + secret + "}": "the same token",
	} {
		_, err := readTokens(tokensFile(t, text))
		require.ErrorContains(t, err, reason)
		assert.NotContains(t, err.Error(), secret)
	}
	command := invoke(t, "console", "--tokens=", "--endpoints=,")
	assert.Equal(t, exitUsage, command.wait())
	assert.Contains(t, command.stderr.String(), "--tokens")
}
