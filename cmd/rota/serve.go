package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"
)

// webServer serves the console or the metrics, with bounds on what a slow caller can hold.
type webServer struct {
	http    http.Server
	address *net.TCPAddr
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

func serveHTTP(address string, handler http.Handler) (*webServer, error) {
	// Listen would treat an empty address as every interface.
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &webServer{address: listener.Addr().(*net.TCPAddr), ended: make(chan struct{}), http: http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute,
	}}
	go func() {
		defer close(s.ended)
		s.err = s.http.Serve(listener)
	}()
	return s, nil
}

func (s *webServer) url() string {
	if s.address.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(s.address.Port) + "/"
	}
	return "http://" + s.address.String() + "/"
}

// stop gives requests in progress a moment to end.
func (s *webServer) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = s.http.Shutdown(ctx) // Close ends those that are left.
	_ = s.http.Close()
	<-s.ended
	if errors.Is(s.err, http.ErrServerClosed) {
		return nil
	}
	return s.err
}
