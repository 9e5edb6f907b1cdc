package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/rota/rota/cmd/rota/internal/display"
)

// pipedAnswerTimeout is how long a stdin that is not a terminal has to answer.
const pipedAnswerTimeout = 2 * time.Second

// confirmf returns nil only if the person agrees, or has with --yes.
func (o *operation) confirmf(format string, args ...any) error {
	if o.yes {
		return nil
	}
	o.cmd.PrintErr(display.Safe(fmt.Sprintf(format, args...)), " [y/N] ")
	answers := make(chan string, 1)
	// A read of stdin cannot be interrupted. If no answer comes, this goroutine ends with the process.
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(os.Stdin, 1024)).ReadString('\n')
		answers <- line
	}()
	var silence <-chan time.Time
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		silence = time.After(pipedAnswerTimeout)
	}
	var answer string
	select {
	case answer = <-answers:
	case <-silence:
	case <-o.ctx.Done():
	}
	if silence != nil || answer == "" {
		o.cmd.PrintErrln() // No terminal has echoed the line's end.
	}
	switch word := strings.ToLower(strings.TrimSpace(answer)); {
	case o.ctx.Err() != nil:
		return o.ctx.Err()
	case word == "y", word == "yes":
		return nil
	case answer == "":
		return exitf(exitUnconfirmed, "stdin gave no answer, so nothing was changed; add --yes to go ahead")
	default:
		return exitf(exitUnconfirmed, "nothing was changed")
	}
}
