// A worker made of generated stubs alone. It serves the agent `counter`, and follows the exchange
// that worker.proto describes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"
	"time"

	"example.com/threadle/connect"
	pb "example.com/threadle/gen/threadle/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// count counts the words of the previous step's `text`, or of the prompt if there is none.
func count(turn *pb.WorkerTurn) (*pb.WorkerReply, error) {
	previous := struct{ Text string }{Text: turn.Prompt}
	if output := turn.GetContext().GetPreviousOutputJson(); output != "" {
		if err := json.Unmarshal([]byte(output), &previous); err != nil {
			return nil, err
		}
	}
	words := len(strings.Fields(previous.Text))
	output, err := json.Marshal(map[string]any{"$status": "counted", "words": words})
	return &pb.WorkerReply{OutputJson: string(output), Text: fmt.Sprint(words, " words.")}, err
}

// answer returns the frame that ends an assignment, or nil if the frame is not one. Counting is
// instant, so there is nothing to cancel; a slow handler needs a goroutine and a context.
func answer(frame *pb.GatewayFrame) *pb.WorkerFrame {
	last := &pb.WorkerFrame{AssignmentId: frame.AssignmentId}
	switch kind := frame.Kind.(type) {
	case *pb.GatewayFrame_Turn:
		if reply, err := count(kind.Turn); err != nil {
			last.Kind = &pb.WorkerFrame_Error{Error: &pb.WorkerError{Message: err.Error()}}
		} else {
			last.Kind = &pb.WorkerFrame_Reply{Reply: reply}
		}
	case *pb.GatewayFrame_Cleanup:
		last.Kind = &pb.WorkerFrame_Reply{Reply: &pb.WorkerReply{}}
	default:
		return nil
	}
	return last
}

// serve holds one stream, and returns why it ended.
func serve(ctx context.Context, gateway pb.AgentGatewayClient) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := gateway.Work(ctx)
	if err != nil {
		return err
	}
	// When a send fails, it is Recv that says why.
	send := func(frames ...*pb.WorkerFrame) { _ = stream.Send(&pb.WorkRequest{Frames: frames}) }
	hello := &pb.Hello{Agents: []string{"counter"}, Concurrency: 64}
	send(&pb.WorkerFrame{Kind: &pb.WorkerFrame_Hello{Hello: hello}})

	responses, ended := make(chan *pb.WorkResponse), make(chan error)
	go func() {
		for {
			response, err := stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			responses <- response
		}
	}()

	interval := 5 * time.Second
	heartbeat, silence := time.NewTicker(interval), time.AfterFunc(3*interval, hangUp)
	defer heartbeat.Stop()
	defer silence.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-heartbeat.C:
			send(&pb.WorkerFrame{Kind: &pb.WorkerFrame_Heartbeat{Heartbeat: &pb.Heartbeat{}}})
		case response := <-responses:
			var answers []*pb.WorkerFrame
			for _, frame := range response.Frames {
				if welcome := frame.GetWelcome(); welcome != nil {
					interval = welcome.HeartbeatInterval.AsDuration()
					heartbeat.Reset(interval)
				} else if last := answer(frame); last != nil {
					answers = append(answers, last)
				}
			}
			silence.Reset(3 * interval)
			if answers != nil {
				send(answers...)
			}
		}
	}
}

func main() {
	ctx, conn, err := connect.Dial()
	if err != nil {
		log.Fatal(err)
	}
	for {
		err := serve(ctx, pb.NewAgentGatewayClient(conn))
		switch status.Code(err) {
		case codes.Unauthenticated, codes.PermissionDenied, codes.FailedPrecondition:
			log.Fatal(err)
		}
		log.Printf("connecting again: %v", err)
		time.Sleep(time.Second)
	}
}
