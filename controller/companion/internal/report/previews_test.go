package report

import (
	"strings"
	"testing"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestAnAnswerNeverMakesAReportTooLarge(t *testing.T) {
	for _, tc := range []struct {
		report, answer int
		fits           bool
	}{
		{0, maxAnswerSize - 100, true},
		{0, maxAnswerSize, false},
		{maxSize - 100<<10, 50 << 10, true},
		{maxSize - 100<<10, 100 << 10, false},
	} {
		status := v1alpha1.NodeDevicesStatus{Retired: []string{strings.Repeat("r", tc.report)}}
		addAnswers(&status, []Answer{{UID: "u", Response: &nodefitv1.PreviewResponse{Notes: []string{strings.Repeat("n", tc.answer)}}}})
		got := status.Previews[0]
		if got.UID != "u" || (len(got.Notes) == 1) != tc.fits || strings.Contains(got.Problem, "there is room for") == tc.fits || sizeOf(status) > maxSize {
			t.Errorf("%+v: the report has %d bytes, and the problem %q", tc, sizeOf(status), got.Problem)
		}
	}
}
