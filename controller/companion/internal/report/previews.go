package report

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// `kubectl nodefit plan` creates a Preview to ask nodes what an edit would do. Each node answers in the status of its NodeDevices.

const (
	// maxAnswerSize bounds the answer to one Preview.
	maxAnswerSize = 256 << 10
	// metadataRoom is the part of maxSize, the limit for a whole report, that is reserved for everything but the status.
	metadataRoom = 16 << 10
)

// Answer is the plugin's reply to the Preview with the given UID.
type Answer struct {
	UID      types.UID
	Response *nodefitv1.PreviewResponse
	// Problem says why there is no Response.
	Problem string
}

// addAnswers adds answers to a status that is otherwise complete. An answer that is too large is replaced by a message that says so, since
// a Preview must never keep a report from being written.
func addAnswers(status *v1alpha1.NodeDevicesStatus, answers []Answer) {
	for _, a := range answers {
		answer := answerOf(a)
		room := min(maxAnswerSize, maxSize-metadataRoom-sizeOf(status))
		if size := sizeOf(answer); size > room {
			answer = v1alpha1.PreviewAnswer{UID: a.UID, Problem: fmt.Sprintf("its answer has %d bytes, and there is room for %d", size, max(room, 0))}
		}
		status.Previews = append(status.Previews, answer)
	}
}

func sizeOf[T any](value T) int {
	data, _ := json.Marshal(value) // Plain data cannot fail.
	return len(data)
}

func answerOf(a Answer) v1alpha1.PreviewAnswer {
	r := a.Response
	answer := v1alpha1.PreviewAnswer{UID: a.UID, Problem: a.Problem, Removed: r.GetRemoved(), Refusals: r.GetRefusals(), Notes: r.GetNotes()}
	for _, resource := range r.GetResources() {
		answer.Resources = append(answer.Resources, resourceOf(resource))
	}
	for _, step := range r.GetSteps() {
		answer.Steps = append(answer.Steps, v1alpha1.SetupStep{Setups: step.GetSetups(), Change: step.GetChange(), WaitsFor: step.GetWaitsFor()})
	}
	return answer
}
