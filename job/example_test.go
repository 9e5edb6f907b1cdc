package job_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/job"
)

func ExampleParseShardParams() {
	params, err := job.ParseShardParams("0=Beijing, 1=Shanghai, 3=YQ==")
	fmt.Printf("%q %v\n", params, err)
	// Output: ["Beijing" "Shanghai" "" "YQ=="] <nil>
}

func ExampleSpec_FireTimes() {
	times, err := job.Spec{Schedule: "0 0 2 ? * MON-FRI", TimeZone: "Asia/Shanghai", Exclude: []string{"2027-10-01"}}.FireTimes()
	if err != nil {
		panic(err)
	}
	fmt.Println(times.Next(time.Date(2027, 9, 30, 12, 0, 0, 0, time.UTC)))
	// Output: 2027-10-04 02:00:00 +0800 CST
}

func ExamplePermanent() {
	err := fmt.Errorf("refund: %w", job.Permanent(errors.New("no such order")))
	fmt.Println(err, job.IsPermanent(err))
	// Output: refund: no such order true
}

func ExampleDataflow() {
	outbox := []string{"a", "b", "c"}
	drain := job.Dataflow[string]{
		Streaming: true,
		Fetch:     func(context.Context, job.Run) ([]string, error) { return outbox[:min(2, len(outbox))], nil },
		Process: func(_ context.Context, _ job.Run, messages []string) error {
			fmt.Println("send", messages)
			outbox = outbox[len(messages):]
			return nil
		},
	}
	// A service passes drain.Handle to Register.
	fmt.Println(drain.Handle(context.Background(), job.Run{}))
	// Output:
	// send [a b]
	// send [c]
	// <nil>
}

// printer is the Control of a unit test.
type printer struct{}

func (printer) Yielding() <-chan struct{} { return nil }

func (printer) SaveCheckpoint(value string) error {
	fmt.Println("saved", value)
	return nil
}

func ExampleWithControl() {
	handler := func(ctx context.Context, run job.Run) error { return job.SaveCheckpoint(ctx, run.ShardParam+":100") }
	fmt.Println(handler(job.WithControl(context.Background(), printer{}), job.Run{ShardParam: "eu"}))
	// Output:
	// saved eu:100
	// <nil>
}
