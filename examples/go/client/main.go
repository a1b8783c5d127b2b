// A client made of generated stubs alone: `client WORKFLOW.yaml PROMPT` runs a thread and prints
// each step.
package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"time"

	"example.com/threadle/connect"
	pb "example.com/threadle/gen/threadle/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const attempts = 30

func newRequest(workflow, prompt string) (*pb.RunThreadRequest, error) {
	text, err := os.ReadFile(workflow)
	if err != nil {
		return nil, err
	}
	id := make([]byte, 16)
	_, err = rand.Read(id)
	source := &pb.WorkflowSource{Files: []*pb.SourceFile{{Path: "workflow.yaml", Text: string(text)}}}
	return &pb.RunThreadRequest{
		RequestId: hex.EncodeToString(id),
		Thread:    &pb.NewThread{Workflow: &pb.NewThread_Source{Source: source}, Prompt: prompt},
		Options:   &pb.RunOptions{Detail: pb.Detail_DETAIL_STEPS},
	}, err
}

// follow keeps the request's cursor up to date, so that sending it again picks the stream up.
func follow(ctx context.Context, threads pb.ThreadServiceClient, request *pb.RunThreadRequest) (*pb.Thread, error) {
	stream, err := threads.RunThread(ctx, request)
	if err != nil {
		return nil, err
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		event := response.Event
		request.Options.Cursor = event.Cursor
		if step := event.GetStep(); step != nil {
			fmt.Printf("%s %q\n", step.Role, step.Body)
		} else if result := event.GetResult(); result != nil {
			return result.Thread, nil
		}
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: client WORKFLOW.yaml PROMPT")
	}
	request, err := newRequest(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	ctx, conn, err := connect.Dial()
	if err != nil {
		log.Fatal(err)
	}
	threads := pb.NewThreadServiceClient(conn)
	thread, err := follow(ctx, threads, request)
	for attempt := 1; status.Code(err) == codes.Unavailable && attempt < attempts; attempt++ {
		time.Sleep(time.Second)
		thread, err = follow(ctx, threads, request)
	}
	if err != nil {
		log.Fatal(err)
	}
	if thread.State != pb.ThreadState_THREAD_STATE_ENDED {
		log.Fatalf("thread %s did not end: %q", thread.Id, thread.Reason)
	}
	fmt.Println("ended", thread.Id)
}
